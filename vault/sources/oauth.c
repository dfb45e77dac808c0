/* OAuth 2's client credentials and refresh tokens (RFC 6749, sections 4.4 and 6). */
#include "base/base64.h"
#include "base/percent.h"
#include "vault/sources/token.h"

static void add_parameter(struct buffer *form, struct span name, struct span value)
{
    buffer_add(form, form->len ? SPAN("&") : SPAN(""));
    percent_encode(form, name);
    buffer_add(form, SPAN("="));
    percent_encode(form, value);
}

static void add_basic_login(const struct token_issuer *issuer, struct buffer *headers)
{
    CLEANUP(buffer_free) struct buffer login = {0};

    percent_encode(&login, span_of(issuer->entry->client_id));
    buffer_add(&login, SPAN(":"));
    percent_encode(&login, secret_bytes(issuer->credential));
    buffer_add(headers, SPAN("Authorization: Basic "));
    base64_encode(headers, buffer_span(&login));
    buffer_add(headers, SPAN("\n"));
}

void oauth_ask(const struct token_issuer *issuer, struct token_request *request)
{
    const struct vault_entry *entry = issuer->entry;
    const struct secret *refresh_token = issuer->refresh_token.current;
    struct buffer *form = &request->body;

    buffer_add(&request->headers,
               SPAN("Accept: application/json\nContent-Type: application/x-www-form-urlencoded\n"));
    add_parameter(form, SPAN("grant_type"),
                  refresh_token ? SPAN("refresh_token") : SPAN("client_credentials"));
    if (refresh_token)
        add_parameter(form, SPAN("refresh_token"), secret_bytes(refresh_token));
    TEXTS_FOREACH (pair, entry->parameters) {
        struct span value = span_of(pair);
        struct span name = span_split(&value, '=');

        add_parameter(form, name, value);
    }
    if (issuer->credential && !entry->credential_in_body) {
        add_basic_login(issuer, &request->headers);
        return;
    }
    add_parameter(form, SPAN("client_id"), span_of(entry->client_id));
    if (issuer->credential)
        add_parameter(form, SPAN("client_secret"), secret_bytes(issuer->credential));
}

struct result oauth_read_reply(struct token_issuer *issuer, const json_t *reply,
                               struct token *token, struct error *err)
{
    CLEANUP(buffer_free) struct buffer next = {0};
    const json_t *lifetime = json_object_get(reply, "expires_in");

    take_json_secret(reply, "access_token", &token->value);
    take_json_secret(reply, "refresh_token", &next);
    if (json_number_value(lifetime) >= 1 && json_number_value(lifetime) <= UINT32_MAX)
        token->lifetime_s = (uint64_t)json_number_value(lifetime);
    else /* some services put it in quotes */
        span_to_number(span_of(json_string_value(lifetime)), UINT32_MAX, &token->lifetime_s);
    if (next.failed)
        return error_no_memory(err);
    if (!issuer->refresh_token.current || next.len == 0 ||
        span_equal(buffer_span(&next), secret_bytes(issuer->refresh_token.current)))
        return RESULT_OK;
    return refresh_token_replace(&issuer->refresh_token, buffer_span(&next), err);
}

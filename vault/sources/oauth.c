/* OAuth 2's client credentials and refresh tokens (RFC 6749, sections 4.4 and 6). */
#include <fcntl.h>

#include "base/file.h"
#include "base/percent.h"
#include "vault/base64.h"
#include "vault/sources/token.h"

static void add_parameter(struct buffer *form, struct span name, struct span value)
{
    buffer_add(form, form->len ? SPAN("&") : SPAN(""));
    percent_encode(form, name);
    buffer_add(form, SPAN("="));
    percent_encode(form, value);
}

static void add_basic_login(const struct issuer *issuer, struct buffer *headers)
{
    CLEANUP(buffer_free) struct buffer login = {0};

    percent_encode(&login, span_of(issuer->entry->client_id));
    buffer_add(&login, SPAN(":"));
    percent_encode(&login, secret_bytes(issuer->credential));
    buffer_add(headers, SPAN("Authorization: Basic "));
    base64_encode(headers, buffer_span(&login));
    buffer_add(headers, SPAN("\n"));
}

void oauth_ask(const struct issuer *issuer, struct token_request *request)
{
    const struct vault_entry *entry = issuer->entry;
    struct buffer *form = &request->body;

    buffer_add(&request->headers,
               SPAN("Accept: application/json\nContent-Type: application/x-www-form-urlencoded\n"));
    add_parameter(form, SPAN("grant_type"),
                  issuer->refresh_token ? SPAN("refresh_token") : SPAN("client_credentials"));
    if (issuer->refresh_token)
        add_parameter(form, SPAN("refresh_token"), secret_bytes(issuer->refresh_token));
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

/* The old one may have stopped working, so the next run needs the new one. It is written in place:
 * a new file would not have the cover that keeps this one from a wrapped command. */
static void store_refresh_token(const struct secret_place *place, struct span token)
{
    if (place->source != SECRET_FROM_FILE) {
        notice("the refresh token in %s was replaced by its service, and the new one lasts for "
               "this run "
               "only; keep it in a file instead",
               place->location);
        return;
    }

    AUTO_CLOSE int fd = open(place->location, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || result_failed(fd_write_all(fd, token)) || ftruncate(fd, (off_t)token.len) < 0 ||
        fsync(fd) < 0)
        notice("cannot keep the new refresh token in %s; it lasts for this run only",
               place->location);
}

struct result oauth_read_reply(struct issuer *issuer, const json_t *reply, struct token *token,
                               struct error *err)
{
    CLEANUP(buffer_free) struct buffer next = {0};
    const json_t *lifetime = json_object_get(reply, "expires_in");

    take_json_secret(reply, "access_token", &token->value);
    take_json_secret(reply, "refresh_token", &next);
    if (json_number_value(lifetime) >= 1 && json_number_value(lifetime) <= UINT32_MAX)
        token->lifetime_s = (uint64_t)json_number_value(lifetime);
    else /* some services put it in quotes */
        span_to_number(span_of(json_string_value(lifetime)), UINT32_MAX, &token->lifetime_s);
    if (!issuer->refresh_token || next.len == 0 ||
        span_equal(buffer_span(&next), secret_bytes(issuer->refresh_token)))
        return RESULT_OK;
    store_refresh_token(&issuer->entry->refresh_token, buffer_span(&next));

    struct secret *kept = secret_new(buffer_span(&next));

    if (!kept)
        return error_no_memory(err);
    secret_free(issuer->refresh_token);
    issuer->refresh_token = kept;
    return RESULT_OK;
}

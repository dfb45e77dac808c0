/* What the kinds of token service have in common, and the choice between them. */
#include "vault/sources/token.h"

#include "vault/sources/source.h"

/* An OAuth client's secret is one line, and a GitHub App's key is a whole PEM file. */
static struct result load_credential(const struct vault_entry *entry, const char *name,
                                     struct secret **secret, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    const struct secret_place *place = &entry->credential;
    bool is_one_line = entry->kind == VAULT_OAUTH;
    struct span value = SPAN("");

    if (!place->location)
        return RESULT_OK;
    TRY(is_one_line ? source_read_line(place, name, &bytes, &value, err)
                    : source_read(place, name, &bytes, err));
    *secret = secret_new(is_one_line ? value : buffer_span(&bytes));
    return *secret ? RESULT_OK
                   : error_set(err,
                               "secret '%s': cannot lock memory for it; raise the limit that "
                               "'ulimit -l' shows",
                               name);
}

struct result issuer_open(struct token_issuer *issuer, const struct vault_entry *entry,
                          const char *name, struct error *err)
{
    *issuer = (struct token_issuer){.entry = entry};
    TRY(load_credential(entry, name, &issuer->credential, err));
    return refresh_token_open(&issuer->refresh_token, &entry->refresh_token, name, err);
}

void issuer_free(struct token_issuer *issuer)
{
    secret_free(MOVE(issuer->credential));
    refresh_token_free(&issuer->refresh_token);
}

struct result issuer_ask(const struct token_issuer *issuer, struct token_request *request,
                         struct error *err)
{
    request->method = "POST";
    request->url = issuer->entry->url;
    if (issuer->entry->kind == VAULT_OAUTH)
        oauth_ask(issuer, request);
    else
        TRY(github_app_ask(issuer, request, err));
    return request->headers.failed || request->body.failed ? error_no_memory(err) : RESULT_OK;
}

void issuer_revoke(const struct token_issuer *issuer, struct span token,
                   struct token_request *request)
{
    request->method = "DELETE";
    request->url = issuer->entry->revocation_url;
    buffer_printf(&request->headers, "Authorization: Bearer %.*s\n", SPAN_FORMAT(token));
}

void take_json_secret(const json_t *reply, const char *key, struct buffer *out)
{
    const char *text = json_string_value(json_object_get(reply, key));

    buffer_add(out, span_of(text));
    if (text)
        explicit_bzero((char *)text, strlen(text));
}

struct result issuer_read_reply(struct token_issuer *issuer, unsigned status, struct span body,
                                struct token *token, struct error *err)
{
    static const char *const oauth_errors[] = {"invalid_request",
                                               "invalid_client",
                                               "invalid_grant",
                                               "invalid_scope",
                                               "unauthorized_client",
                                               "unsupported_grant_type",
                                               NULL};
    json_auto_t *reply = json_loadb(body.len ? body.data : "", body.len, 0, NULL);
    const char *code = json_string_value(json_object_get(reply, "error"));

    if (status / 100 == 2 && issuer->entry->kind == VAULT_OAUTH)
        TRY(oauth_read_reply(issuer, reply, token, err));
    else if (status / 100 == 2)
        github_app_read_reply(reply, token);
    if (token->value.len == 0)
        return error_set(err, "its service answered %u, with %s", status,
                         texts_contain(oauth_errors, span_of(code)) ? code : "no token");
    return RESULT_OK;
}

void token_request_free(struct token_request *request)
{
    buffer_free(&request->headers);
    buffer_free(&request->body);
}

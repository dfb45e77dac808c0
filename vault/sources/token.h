/* Asks a service for a short-lived token, with a root credential that stays in the supervisor. This
 * code only makes requests and reads replies; it sends nothing. */
#pragma once

#include <jansson.h>

#include "policy/host_config.h"
#include "vault/sources/refresh_token.h"

/* A vault entry with its root credentials. Either credential may be absent. */
struct token_issuer {
    const struct vault_entry *entry;
    struct secret *credential;
    struct refresh_token refresh_token;
};

struct token_request {
    const char *method;
    const char *url;
    struct buffer headers; /* each line ends in a line feed */
    struct buffer body;
};

struct token {
    struct buffer value;
    uint64_t lifetime_s; /* 0 if the service does not say */
};

/* `name` is the secret that the tokens are for. Free `issuer` even after a failure. */
MUST_USE struct result issuer_open(struct token_issuer *issuer, const struct vault_entry *entry,
                                   const char *name, struct error *err);
void issuer_free(struct token_issuer *issuer);

/* Call these two within one turn of the refresh token; see refresh_token.h. */
MUST_USE struct result issuer_ask(const struct token_issuer *issuer, struct token_request *request,
                                  struct error *err);
/* An error never repeats the reply, which might echo a credential. */
MUST_USE struct result issuer_read_reply(struct token_issuer *issuer, unsigned status,
                                         struct span body, struct token *token, struct error *err);

/* For an entry that has a `revocation_url`. */
void issuer_revoke(const struct token_issuer *issuer, struct span token,
                   struct token_request *request);

void token_request_free(struct token_request *request);

/* The parts for each kind of service. */
void oauth_ask(const struct token_issuer *issuer, struct token_request *request);
MUST_USE struct result oauth_read_reply(struct token_issuer *issuer, const json_t *reply,
                                        struct token *token, struct error *err);
MUST_USE struct result github_app_ask(const struct token_issuer *issuer,
                                      struct token_request *request, struct error *err);
void github_app_read_reply(const json_t *reply, struct token *token);

/* Adds a string of the reply to `out`, and wipes the parser's copy. */
void take_json_secret(const json_t *reply, const char *key, struct buffer *out);

/* How one agent logs in, as conf/logins.yaml describes it. Lists of strings end in NULL.
 *
 * A login has three tokens. Each has a binding and a lease, as a secret does, so the swap, masking
 * and the search for exposed values need to know nothing of logins. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/result.h"

/* Starts the names of a login's bindings. No secret's name has a colon. */
#define LOGIN_PREFIX "login:"

enum {
    LOGIN_NAME_LEN_MAX = 31
};

enum token_kind {
    TOKEN_ACCESS,
    TOKEN_REFRESH,
    TOKEN_ID, /* goes nowhere. Its binding makes all of the login's hosts exclusive. */
    TOKEN_KIND_COUNT,
};

struct login_spec {
    const char *name;
    const char *token_route;
    const char **key_routes;
    const char *unneeded_key; /* or NULL */
    const char **logout_routes;
    const char **prefixes;
    const char **kept_members;
    const char **kept_claims;
    const char **account_path;
    const char **organization_path;
    const char **account_id_path;
    uint32_t callback_port; /* or 0 */
    const char *file;
    const char *content;
};

/* The token's name in OAuth, such as "access_token". */
const char *token_field(enum token_kind kind);

/* The name of one token's binding and lease, such as "login:claude". */
struct token_name {
    char text[sizeof LOGIN_PREFIX + LOGIN_NAME_LEN_MAX + sizeof ":refresh"];
};
struct token_name token_name(const char *login, enum token_kind kind);
/* The login that a binding or a lease belongs to. Empty for a secret's. */
struct span login_of_token(const char *name);

void login_spec_encode(const struct login_spec *spec, struct buffer *out);
/* The texts borrow from `bytes`. */
MUST_USE struct result login_spec_decode(struct span bytes, struct arena *arena,
                                         struct login_spec *spec);

/* Makes placeholders that have the shape of a login's tokens. */
#pragma once

#include <jansson.h>

#include "vault/logins/tokens.h"

/* The claims of a JWT, or NULL for any other token. The signature is not checked. */
json_t *jwt_claims(struct span token);

/* Adds a new placeholder, which ends in `marker`. That of a JWT is a JWT with some of its claims.
 * Any other has the token's known prefix and, unless it is very short, its length. */
void token_placeholder_make(const struct login_spec *login, struct span token, const char *marker,
                            struct buffer *out);

/* Takes the tokens out of a token route's reply, and writes what the agent gets in its place. The
 * agent gets only members that are listed, so a token in an unknown member cannot reach it. */
#pragma once

#include <jansson.h>

#include "tls-mitm/http/stream.h"
#include "vault/logins/tokens.h"

/* The JSON object in the stream's reply, which must be complete. NULL if it is anything else, in an
 * unknown coding, or over BACKLOG_MAX when decoded. */
json_t *token_reply_parse(struct stream *stream);

/* Each token gets a new placeholder. The texts borrow from `reply` and the stream's arena. Returns
 * false unless the tokens are valid. */
bool token_reply_take_tokens(struct stream *stream, const struct login_spec *login,
                             const json_t *reply, struct login_tokens *tokens);

/* These two return a body in the arena. `reply` is the service's, or NULL. */
struct span token_reply_with_placeholders(const struct login_spec *login, const json_t *reply,
                                          const struct login_tokens *tokens, struct arena *arena);
/* `advice` replaces the service's own words, unless it is NULL. */
struct span token_reply_with_error(const json_t *reply, const char *advice, struct arena *arena);

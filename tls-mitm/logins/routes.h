/* What the two filters for logins share: which login a request concerns, and how it is refused. */
#pragma once

#include "policy/login.h"
#include "tls-mitm/http/stream.h"

/* Returns false unless the stream's host is one of a login's, on any port. The description is in
 * the stream's arena. */
bool login_of_stream(struct stream *stream, struct login_spec *login);
/* NULL only in a gate that was not set up in full. */
const struct lease *login_lease(const struct stream *stream, const char *login,
                                enum token_kind kind);

/* The request is for exactly this route, over HTTPS on port 443, and has no query. */
bool stream_is_at_route(struct stream *stream, const char *route);
/* The origin might take the request for one to this route, or to one below it. */
bool stream_may_be_at_route(struct stream *stream, const char *route);

/* Denies the request with a JSON body, in which clients of OAuth and of model APIs find the
 * reason. */
void login_deny(struct stream *stream, struct reason reason);

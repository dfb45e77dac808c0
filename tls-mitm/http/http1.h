/* What the two sides of HTTP/1.1 share: one message is written at a time. */
#pragma once

#include "tls-mitm/http/session.h"

/* Without the empty line. */
void http1_write_fields(struct queue *out, const struct fields *fields);
/* The fields that ask for a switch of protocols, or agree to it. */
void http1_write_upgrade(struct queue *out, const struct stream *stream);
/* The field that frames the body, if any. Returns whether the body goes in chunks. */
bool http1_write_framing(struct queue *out, const struct head *head, bool may_chunk);
/* Returns whether anything changed. */
bool http1_write_body(const struct stream *stream, struct flow *flow, struct wire *wire,
                      bool chunked);

/* After a 101: passes what has come into the flow. Returns whether anything changed. */
bool http1_tunnel(struct wire *wire, struct flow *flow);

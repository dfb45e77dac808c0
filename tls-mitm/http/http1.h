/* The functions that the HTTP/1.1 client and server share. */
#pragma once

#include "tls-mitm/http/session.h"

/* Does not write the empty line that ends the fields. */
void http1_write_fields(struct queue *out, const struct fields *fields);
/* Writes the fields that ask for a switch of protocols, or agree to one. */
void http1_write_upgrade(struct queue *out, const struct stream *stream);
/* Writes Content-Length or Transfer-Encoding, if the message needs one. Returns whether the body is
 * chunked. */
bool http1_write_framing(struct queue *out, const struct head *head, bool may_chunk);
/* Returns whether anything changed. */
bool http1_write_body(const struct stream *stream, struct flow *flow, struct wire *wire,
                      bool chunked);

/* After a 101, moves the received bytes into the flow. Returns whether anything changed. */
bool http1_tunnel(struct wire *wire, struct flow *flow);

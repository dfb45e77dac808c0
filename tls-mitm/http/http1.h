/* What the two sides of HTTP/1.1 share: one message read at a time, and one written. */
#pragma once

#include <llhttp.h>

#include "tls-mitm/http/session.h"

struct http1 {
    struct stream *stream; /* the one under way, or NULL */

    /* Reading. */
    llhttp_t parser;
    struct flow *incoming;
    struct field field;
    bool in_fields; /* of the head or the trailers, which are read line by line */
    char last_byte;
    bool keeps_alive;
    bool is_http10;
    bool asks_upgrade;
    const char *fault;
    unsigned fault_status;

    /* Writing. */
    bool chunked;
    bool has_served;
};

MUST_USE struct result http1_open(struct peer *peer);
void http1_close(struct peer *peer);

/* Gets ready for the stream's request or reply. */
void http1_expect(struct http1 *http1, struct stream *stream, struct flow *flow);
/* Reads as much as the flow has room for, and may set `fault`. Returns whether anything changed. */
bool http1_read(struct http1 *http1, struct wire *wire);
/* Tells the reader that the peer has ended, which completes a reply that has no length. */
void http1_read_end(struct http1 *http1);

/* Without the empty line. */
void http1_write_fields(struct queue *out, const struct fields *fields);
/* The field that frames the body, if any; sets `chunked`. */
void http1_write_framing(struct http1 *http1, struct queue *out, const struct head *head,
                         bool may_chunk);
/* Returns whether anything changed. */
bool http1_write_body(struct http1 *http1, struct flow *flow, struct wire *wire);

/* After a 101: passes what has come into the flow. Returns whether anything changed. */
bool http1_tunnel(struct wire *wire, struct flow *flow);

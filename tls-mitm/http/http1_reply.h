/* Parses an HTTP/1.1 reply from an origin. It does not use llhttp, which refuses much that real
 * servers send and real clients accept, and has no option for most of that. */
#pragma once

#include "tls-mitm/http/stream.h"

enum reply_part {
    REPLY_STATUS_LINE,
    REPLY_HEADERS,
    REPLY_BODY_OF_LENGTH,
    REPLY_BODY_UNTIL_CLOSE,
    REPLY_CHUNK_SIZE,
    REPLY_CHUNK,
    REPLY_CHUNK_END,
    REPLY_TRAILERS,
};

struct http1_reply {
    struct stream *stream;
    enum reply_part part;
    struct buffer line; /* the start of a line that is still incomplete */
    uint64_t unread;    /* bytes left in the body or the chunk */
    bool may_fold;      /* the previous line was a field that was kept */
    bool is_http10;
    bool keeps_alive;
    /* A reply broke the specification, so the origin and the gate may disagree about where the next
     * reply begins. The connection is not used again. */
    bool is_irregular;
    struct span upgrade; /* the value of the Upgrade header */
    const char *fault;
};

/* Prepares for the stream's reply, or for the reply that follows a 1xx. */
void http1_reply_expect(struct http1_reply *reply, struct stream *stream);
/* Reads as much as the stream has room for, and may set `fault`. Returns whether anything
 * changed. */
bool http1_reply_read(struct http1_reply *reply, struct queue *in);
/* Call it when the origin has closed the connection in good order, which may complete the reply. */
void http1_reply_read_end(struct http1_reply *reply);
void http1_reply_free(struct http1_reply *reply);

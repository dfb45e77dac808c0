/* Reads an origin's reply in HTTP/1.1. llhttp refuses much that real servers send and real clients
 * accept, and has no switch for most of it. */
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
    struct buffer line; /* the start of one that has not come whole */
    uint64_t unread;    /* of the body or the chunk */
    bool may_fold;      /* the line before was a field that was kept */
    bool is_http10;
    bool keeps_alive;
    /* It broke the rules, so the origin may disagree with us about where the next reply begins. */
    bool is_odd;
    struct span upgrade; /* the value of that header */
    const char *fault;
};

/* Gets ready for the stream's reply, or for the one that follows a 1xx. */
void http1_reply_expect(struct http1_reply *reply, struct stream *stream);
/* Reads as much as the stream has room for, and may set `fault`. Returns whether anything changed.
 */
bool http1_reply_read(struct http1_reply *reply, struct queue *in);
/* The origin has closed the connection in good order, which can complete the reply. */
void http1_reply_read_end(struct http1_reply *reply);
void http1_reply_free(struct http1_reply *reply);

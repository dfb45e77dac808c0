/* Reads the messages in one direction of a WebSocket, in parts and without storing them. */
#pragma once

#include "tls-mitm/content/websocket_header.h"

/* It starts zeroed. */
struct websocket_reader {
    bool failed; /* a frame uses an extension; the rest is ignored */

    char header[FRAME_HEADER_MAX];
    size_t header_len;
    struct websocket_header current;
    uint64_t unread; /* payload bytes left in the current frame */
    size_t key_at;
};

typedef void message_visitor(struct span part, bool is_last, void *context);

void websocket_reader_feed(struct websocket_reader *frames, struct span bytes,
                           message_visitor *visit, void *context);

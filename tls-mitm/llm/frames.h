/* Finds the messages in one direction of a WebSocket, and keeps none. */
#pragma once

#include "tls-mitm/transport/frame_header.h"

/* Starts as zeros. */
struct frames {
    bool failed; /* a frame uses an extension; the rest is ignored */

    char header[FRAME_HEADER_MAX];
    size_t header_len;
    struct frame_header current;
    uint64_t unread; /* of the payload */
    size_t key_at;
};

typedef void message_visitor(struct span part, bool is_last, void *context);

void frames_feed(struct frames *frames, struct span bytes, message_visitor *visit, void *context);

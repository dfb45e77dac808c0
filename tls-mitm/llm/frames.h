/* Finds the messages in one direction of a WebSocket (RFC 6455, section 5.2), and keeps none. */
#pragma once

#include "base/span.h"

enum {
    FRAME_KEY_SIZE = 4,
    FRAME_HEADER_MAX = 2 + 8 + FRAME_KEY_SIZE,
};

/* Starts as zeros. */
struct frames {
    bool failed; /* a frame uses an extension; the rest is ignored */

    char header[FRAME_HEADER_MAX];
    size_t header_len;
    uint64_t unread; /* of the payload */
    uint8_t key[FRAME_KEY_SIZE];
    size_t key_at;
    bool is_control;
    bool is_final;
};

typedef void message_visitor(struct span part, bool is_last, void *context);

void frames_feed(struct frames *frames, struct span bytes, message_visitor *visit, void *context);

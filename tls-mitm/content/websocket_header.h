/* The header of a WebSocket frame (RFC 6455, section 5.2). */
#pragma once

#include "base/cursor.h"

enum {
    FRAME_KEY_SIZE = 4,
    FRAME_HEADER_MAX = 2 + 8 + FRAME_KEY_SIZE,
};

struct websocket_header {
    bool is_final;
    bool is_control;
    bool is_extended; /* it has a reserved bit set, so its payload may be compressed */
    bool is_masked;   /* only a client's frames have a masking key */
    bool has_long_length;
    uint64_t payload_len;
    uint8_t key[FRAME_KEY_SIZE];
};

/* Sets `in->failed` if the header is incomplete. */
struct websocket_header websocket_header_read(struct cursor *in);

/* The header of a WebSocket frame (RFC 6455, section 5.2). */
#pragma once

#include "base/cursor.h"

enum {
    FRAME_KEY_SIZE = 4,
    FRAME_HEADER_MAX = 2 + 8 + FRAME_KEY_SIZE,
};

struct frame_header {
    bool is_final;
    bool is_control;
    bool is_extended; /* its payload may be compressed */
    bool is_keyed;    /* only a client's frames are */
    bool has_long_length;
    uint64_t payload_len;
    uint8_t key[FRAME_KEY_SIZE];
};

/* If the header is not whole yet, `in` is marked. */
struct frame_header frame_header_read(struct cursor *in);

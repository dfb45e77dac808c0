/* Parses the header of a WebSocket frame. */
#include "tls-mitm/content/websocket_header.h"

enum {
    FINAL = 0x80,
    EXTENSION_BITS = 0x70,
    CONTROL = 0x08,
    MASKED = 0x80,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
};

struct websocket_header websocket_header_read(struct cursor *in)
{
    uint8_t first = cursor_u8(in);
    uint8_t second = cursor_u8(in);
    uint8_t len = second & ~MASKED;
    struct websocket_header header = {.is_final = first & FINAL,
                                      .is_control = first & CONTROL,
                                      .is_extended = first & EXTENSION_BITS,
                                      .is_masked = second & MASKED,
                                      .has_long_length = len >= LENGTH_16,
                                      .payload_len = len};

    if (header.has_long_length)
        header.payload_len = len == LENGTH_64 ? cursor_u64(in) : cursor_u16(in);
    if (header.is_masked)
        cursor_copy(in, header.key, sizeof header.key);
    return header;
}

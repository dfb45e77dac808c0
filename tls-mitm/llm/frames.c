#include "tls-mitm/llm/frames.h"

#include "base/cursor.h"

enum {
    FINAL = 0x80,
    EXTENSION_BITS = 0x70,
    CONTROL = 0x08,
    KEYED = 0x80,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
    PART_SIZE_MAX = 4096,
};

/* Returns whether the header is whole with this byte. */
static bool add_to_header(struct frames *frames, char byte)
{
    frames->header[frames->header_len++] = byte;

    struct cursor header = cursor_over(span_bytes(frames->header, frames->header_len));
    uint8_t first = cursor_u8(&header);
    uint8_t second = cursor_u8(&header);
    uint64_t len = second & ~KEYED;
    uint8_t key[FRAME_KEY_SIZE] = {0};

    if (len >= LENGTH_16)
        len = len == LENGTH_64 ? cursor_u64(&header) : cursor_u16(&header);
    if (second & KEYED)
        cursor_copy(&header, key, sizeof key);
    if (header.failed)
        return false;
    *frames = (struct frames){.failed = first & EXTENSION_BITS,
                              .unread = len,
                              .is_control = first & CONTROL,
                              .is_final = first & FINAL};
    memcpy(frames->key, key, sizeof key);
    return !frames->failed;
}

void frames_feed(struct frames *frames, struct span bytes, message_visitor *visit, void *context)
{
    while (bytes.len && !frames->failed) {
        char part[PART_SIZE_MAX];
        size_t len = span_first(span_first(bytes, sizeof part), frames->unread).len;
        bool in_payload = len || add_to_header(frames, bytes.data[0]);

        for (size_t i = 0; i < len; i++)
            part[i] = (char)(bytes.data[i] ^ frames->key[frames->key_at++ % FRAME_KEY_SIZE]);
        frames->unread -= len;
        bytes = span_after(bytes, len ? len : 1);
        if (in_payload && !frames->is_control)
            visit(span_bytes(part, len), frames->is_final && frames->unread == 0, context);
    }
}

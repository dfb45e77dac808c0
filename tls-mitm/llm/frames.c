#include "tls-mitm/llm/frames.h"

enum {
    PART_SIZE_MAX = 4096,
};

/* Returns whether the header is whole with this byte. */
static bool add_to_header(struct frames *frames, char byte)
{
    frames->header[frames->header_len++] = byte;

    struct cursor in = cursor_over(span_bytes(frames->header, frames->header_len));
    struct frame_header header = frame_header_read(&in);

    if (in.failed)
        return false;
    *frames = (struct frames){header.is_extended, .current = header, .unread = header.payload_len};
    return !frames->failed;
}

void frames_feed(struct frames *frames, struct span bytes, message_visitor *visit, void *context)
{
    while (bytes.len && !frames->failed) {
        char part[PART_SIZE_MAX];
        size_t len = span_first(span_first(bytes, sizeof part), frames->unread).len;
        bool in_payload = len || add_to_header(frames, bytes.data[0]);

        for (size_t i = 0; i < len; i++)
            part[i] =
                (char)(bytes.data[i] ^ frames->current.key[frames->key_at++ % FRAME_KEY_SIZE]);
        frames->unread -= len;
        bytes = span_after(bytes, len ? len : 1);
        if (in_payload && !frames->current.is_control)
            visit(span_bytes(part, len), frames->current.is_final && frames->unread == 0, context);
    }
}

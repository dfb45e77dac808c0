/* Parses WebSocket frames as they stream by, and removes the client's masking key from payloads. */
#include "tls-mitm/content/websocket_reader.h"

enum {
    PART_SIZE_MAX = 4096,
};

/* Returns whether this byte completes the header. */
static bool add_to_header(struct websocket_reader *frames, char byte)
{
    frames->header[frames->header_len++] = byte;

    struct cursor in = cursor_over(span_bytes(frames->header, frames->header_len));
    struct websocket_header header = websocket_header_read(&in);

    if (in.failed)
        return false;
    *frames = (struct websocket_reader){
        .failed = header.is_extended, .current = header, .unread = header.payload_len};
    return !frames->failed;
}

void websocket_reader_feed(struct websocket_reader *frames, struct span bytes,
                           message_visitor *visit, void *context)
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

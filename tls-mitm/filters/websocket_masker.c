/* Separates WebSocket frames into headers and payloads, masks the payloads, and joins them
 * again. */
#include "tls-mitm/filters/websocket_masker.h"

#include "tls-mitm/content/websocket_header.h"
#include "tls-mitm/transport/wire.h"

enum {
    SHORT_HEADER_SIZE = 2,
    CONTROL_FRAME_MAX = SHORT_HEADER_SIZE + 125,
    WAITING_HEADERS_SIZE_MAX = 16 * BACKLOG_MAX,
};

struct waiting_header {
    uint64_t payload_len;
    size_t len;
    char bytes[CONTROL_FRAME_MAX];
};

/* Sets `taken` if a complete header was available. A control frame is small, so it is taken
 * together with its payload. */
static bool take_header(struct websocket_masker *websocket, const struct mask *mask,
                        struct queue *in, bool *taken)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct waiting_header header = {0};
    size_t seen = queue_peek(in, header.bytes, sizeof header.bytes);
    struct cursor frame = cursor_over(span_bytes(header.bytes, seen));
    struct websocket_header read = websocket_header_read(&frame);

    if (read.is_extended || read.is_masked || (read.is_control && read.has_long_length))
        return false;

    struct span control = cursor_take(&frame, read.is_control ? read.payload_len : 0);

    *taken = !frame.failed;
    if (frame.failed)
        return true;
    header.len = seen - frame.rest.len;
    if (control.len)
        memmove(header.bytes + SHORT_HEADER_SIZE, mask_whole(mask, control, &scratch).data,
                scratch.failed ? 0 : control.len);
    if (!read.is_control) {
        header.payload_len = websocket->unread = read.payload_len;
        websocket->ends_message = read.is_final;
    }
    queue_add(&websocket->headers, span_bytes(&header, sizeof header));
    queue_drop(in, header.len);
    return !scratch.failed;
}

static void write_frames(struct websocket_masker *websocket, struct queue *out)
{
    for (struct waiting_header header;;) {
        size_t len = websocket->unwritten < websocket->payloads.len ? websocket->unwritten
                                                                    : websocket->payloads.len;

        queue_move_some(&websocket->payloads, out, len);
        websocket->unwritten -= len;
        if (websocket->unwritten || !queue_take(&websocket->headers, &header, sizeof header))
            return;
        queue_add(out, span_bytes(header.bytes, header.len));
        websocket->unwritten = header.payload_len;
    }
}

bool websocket_mask(struct websocket_masker *websocket, struct mask *mask, struct queue *in,
                    struct queue *out)
{
    for (bool taken = true; taken && in->len && out->len < BACKLOG_MAX;) {
        struct span payload = span_first(queue_front(in), websocket->unread);

        mask_feed(mask, payload, &websocket->payloads);
        queue_drop(in, payload.len);
        websocket->unread -= payload.len;
        if (payload.len == 0 && !take_header(websocket, mask, in, &taken))
            return false;
        if (websocket->unread == 0 && websocket->ends_message)
            mask_finish(mask, &websocket->payloads);
        if (websocket->headers.failed || websocket->payloads.failed ||
            websocket->headers.len > WAITING_HEADERS_SIZE_MAX)
            return false;
        write_frames(websocket, out);
    }
    return true;
}

void websocket_masker_free(struct websocket_masker *websocket)
{
    queue_clear(&websocket->payloads);
    queue_clear(&websocket->headers);
}

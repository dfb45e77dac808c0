/* Writes the fields and the body of an HTTP/1.1 request or reply. */
#include <stdio.h>

#include "base/text.h"
#include "tls-mitm/http/http1.h"

void http1_write_fields(struct queue *out, const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        queue_add(out, fields->items[i].name);
        queue_add(out, SPAN(": "));
        queue_add(out, fields->items[i].value);
        queue_add(out, SPAN("\r\n"));
    }
}

void http1_write_upgrade(struct queue *out, const struct stream *stream)
{
    queue_add(out, SPAN("Connection: Upgrade\r\nUpgrade: "));
    queue_add(out, stream->wants_websocket ? SPAN("websocket") : stream->tunnel);
    queue_add(out, SPAN("\r\n"));
}

bool http1_write_framing(struct queue *out, const struct head *head, bool may_chunk)
{
    /* An HTTP/2 message can have both a length and trailers. In HTTP/1.1, trailers need a chunked
     * body. */
    bool chunked = may_chunk && !head->bodiless &&
                   (head->length == LENGTH_UNKNOWN || fields_find(&head->fields, "trailer"));

    if (chunked) {
        queue_add(out, SPAN("Transfer-Encoding: chunked\r\n"));
    } else if (head->length != LENGTH_UNKNOWN) {
        queue_add(out, SPAN("Content-Length: "));
        queue_add(out, span_of(number_text((uint64_t)head->length).text));
        queue_add(out, SPAN("\r\n"));
    }
    return chunked;
}

bool http1_write_body(const struct stream *stream, struct flow *flow, struct wire *wire,
                      bool chunked)
{
    size_t len = wire->out.len < BACKLOG_MAX ? flow->output.len : 0;
    char line[sizeof "ffffffffffffffff\r\n"];

    if (len && chunked) {
        snprintf(line, sizeof line, "%zx\r\n", len);
        queue_add(&wire->out, span_of(line));
    }
    if (len)
        queue_move(&flow->output, &wire->out);
    if (len && chunked)
        queue_add(&wire->out, SPAN("\r\n"));
    flow->bytes_sent += len;
    if (flow->output.len || flow->filtered != PROGRESS_WHOLE)
        return len;
    if (chunked) {
        queue_add(&wire->out, SPAN("0\r\n"));
        http1_write_fields(&wire->out, &flow->trailers);
        queue_add(&wire->out, SPAN("\r\n"));
    }
    flow->sent = PROGRESS_WHOLE;
    wire->finishing |= stream->upgraded;
    return true;
}

bool http1_tunnel(struct wire *wire, struct flow *flow)
{
    bool moved = wire->in.len && flow->input.len < BACKLOG_MAX;

    if (moved) {
        flow->bytes_received += wire->in.len;
        queue_move(&wire->in, &flow->input);
    }
    if (wire_ended_in_order(wire) && wire->in.len == 0 && flow->received != PROGRESS_WHOLE) {
        flow->received = PROGRESS_WHOLE;
        moved = true;
    }
    return moved;
}

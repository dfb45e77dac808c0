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

void http1_write_framing(struct http1 *http1, struct queue *out, const struct head *head,
                         bool may_chunk)
{
    /* HTTP/2 can have a length and trailers at once; here only chunks can carry trailers. */
    http1->chunked = may_chunk && !head->bodiless &&
                     (head->length == LENGTH_UNKNOWN || fields_find(&head->fields, "trailer"));
    if (http1->chunked) {
        queue_add(out, SPAN("Transfer-Encoding: chunked\r\n"));
    } else if (head->length != LENGTH_UNKNOWN) {
        queue_add(out, SPAN("Content-Length: "));
        queue_add(out, span_of(number_text((uint64_t)head->length).text));
        queue_add(out, SPAN("\r\n"));
    }
}

bool http1_write_body(struct http1 *http1, struct flow *flow, struct wire *wire)
{
    size_t len = wire->out.len < BACKLOG_MAX ? flow->output.len : 0;
    char line[sizeof "ffffffffffffffff\r\n"];

    if (len && http1->chunked) {
        snprintf(line, sizeof line, "%zx\r\n", len);
        queue_add(&wire->out, span_of(line));
    }
    if (len)
        queue_move(&flow->output, &wire->out);
    if (len && http1->chunked)
        queue_add(&wire->out, SPAN("\r\n"));
    flow->bytes_sent += len;
    if (flow->output.len || flow->filtered != PROGRESS_WHOLE)
        return len;
    if (http1->chunked) {
        queue_add(&wire->out, SPAN("0\r\n"));
        http1_write_fields(&wire->out, &flow->trailers);
        queue_add(&wire->out, SPAN("\r\n"));
    }
    flow->sent = PROGRESS_WHOLE;
    wire->finishing |= http1->stream->upgraded;
    return true;
}

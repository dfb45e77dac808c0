/* Splits AWS's event stream into messages, and scans the JSON in each. */
#include "tls-mitm/llm/event_stream.h"

#include "base/base64.h"
#include "base/cursor.h"

/* A message consists of its size, the size of its headers, a checksum, the headers, the payload and
 * another checksum. */
enum {
    LENGTH_SIZE = 4,
    CHECKSUM_SIZE = 4,
    MESSAGE_SIZE_MIN = 2 * LENGTH_SIZE + 2 * CHECKSUM_SIZE,
    MESSAGE_SIZE_MAX = 1 << 20,
};

/* The header's name, the type code for strings, a two-byte length, and the value. */
#define CHUNK_HEADER SPAN(":event-type\7\0\5chunk")

/* InvokeModel wraps each of the model's events as {"bytes": "BASE64"}. The JSON scanner is not used
 * for this, because it gives only the start of a long string. */
static bool unwrap_chunk(struct span payload, struct buffer *event)
{
    struct span key = SPAN("\"bytes\"");
    const char *found = span_find(payload, key);

    if (!found)
        return false;

    struct span rest = span_after(payload, (size_t)(found - payload.data) + key.len);

    span_split(&rest, '"');
    return base64_decode(event, span_split(&rest, '"')) && !event->failed;
}

static bool read_message(struct span bytes, struct llm_report *report)
{
    CLEANUP(buffer_free) struct buffer event = {0};
    CLEANUP(json_scanner_free) struct json_scanner scanner = {0};
    struct cursor message = cursor_over(span_first(bytes, bytes.len - CHECKSUM_SIZE));

    cursor_take(&message, LENGTH_SIZE);

    uint32_t headers_size = cursor_u32(&message);

    cursor_take(&message, CHECKSUM_SIZE);

    bool is_chunk = span_find(cursor_take(&message, headers_size), CHUNK_HEADER);

    if (message.failed || (is_chunk && !unwrap_chunk(message.rest, &event)))
        return false;
    json_scanner_feed(&scanner, is_chunk ? buffer_span(&event) : message.rest, llm_report_visit,
                      report);
    return json_scanner_is_complete(&scanner);
}

/* Returns the message's size, or the smallest possible size until the real one has arrived. */
static size_t size_of(const struct buffer *message)
{
    struct cursor start = cursor_over(buffer_span(message));

    return message->len < MESSAGE_SIZE_MIN ? MESSAGE_SIZE_MIN : cursor_u32(&start);
}

void event_stream_feed(struct event_stream *events, struct span bytes, struct llm_report *report)
{
    struct buffer *message = &events->message;

    while (bytes.len && !events->failed) {
        struct span part = span_first(bytes, size_of(message) - message->len);

        buffer_add(message, part);
        bytes = span_after(bytes, part.len);

        size_t size = size_of(message);

        events->failed = message->failed || size < MESSAGE_SIZE_MIN || size > MESSAGE_SIZE_MAX;
        if (events->failed || message->len < size)
            continue;
        if (!read_message(buffer_span(message), report))
            report->has_gap = true;
        message->len = 0;
    }
}

bool event_stream_is_complete(const struct event_stream *events)
{
    return !events->failed && events->message.len == 0;
}

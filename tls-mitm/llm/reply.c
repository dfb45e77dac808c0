/* Recognises the format of a model's reply, and feeds the JSON in it to the usage report. */
#include "tls-mitm/llm/reply.h"

#define DATA_FIELD SPAN("data:")

static bool is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

/* Resets the scanner after a malformed event, so that the next event can still be read. */
static void end_event(struct llm_reply *reply)
{
    bool is_last =
        span_is(span_trim(span_bytes(reply->data_start, reply->data_start_len)), LAST_EVENT);

    reply->has_ended |= is_last;
    reply->data_start_len = 0;
    if (json_scanner_is_complete(&reply->scanner))
        return;
    reply->report.has_gap |= !is_last;
    json_scanner_free(&reply->scanner);
}

static void take_line_part(struct llm_reply *reply, struct span part)
{
    for (; part.len && reply->line_len < DATA_FIELD.len; part = span_after(part, 1))
        reply->line_is_other |= part.data[0] != DATA_FIELD.data[reply->line_len++];
    if (reply->line_is_other || part.len == 0)
        return;
    for (size_t i = 0; i < part.len && reply->data_start_len < sizeof reply->data_start; i++)
        reply->data_start[reply->data_start_len++] = part.data[i];
    json_scanner_feed(&reply->scanner, part, llm_report_visit, &reply->report);
}

/* Parses server-sent events (the HTML Standard, section 9.2.6). */
static void feed_events(struct llm_reply *reply, struct span bytes)
{
    while (bytes.len) {
        size_t len = 0;

        while (len < bytes.len && !is_line_end(bytes.data[len]))
            len++;
        if (len) {
            take_line_part(reply, span_first(bytes, len));
        } else if (!reply->after_return || bytes.data[0] == '\r') {
            if (reply->line_len == 0)
                end_event(reply);
            reply->line_len = 0;
            reply->line_is_other = false;
        }
        reply->after_return = bytes.data[0] == '\r';
        bytes = span_after(bytes, len ? len : 1);
    }
}

void llm_reply_feed(struct llm_reply *reply, struct span bytes)
{
    /* The first byte decides the format, because gateways often get the Content-Type wrong. */
    while (bytes.len && reply->format == REPLY_FORMAT_UNKNOWN) {
        char first = bytes.data[0];

        if (is_line_end(first) || first == ' ' || first == '\t')
            bytes = span_after(bytes, 1);
        else if (first == '\0') /* the high byte of a message's size */
            reply->format = REPLY_FORMAT_AWS_EVENTS;
        else
            reply->format = first == '{' || first == '[' ? REPLY_FORMAT_JSON : REPLY_FORMAT_EVENTS;
    }
    if (reply->format == REPLY_FORMAT_JSON)
        json_scanner_feed(&reply->scanner, bytes, llm_report_visit, &reply->report);
    else if (reply->format == REPLY_FORMAT_AWS_EVENTS)
        event_stream_feed(&reply->aws_events, bytes, &reply->report);
    else
        feed_events(reply, bytes);
}

void llm_reply_end(struct llm_reply *reply)
{
    end_event(reply);
    reply->report.has_gap |= !event_stream_is_complete(&reply->aws_events);
    reply->has_ended = true;
}

void llm_reply_free(struct llm_reply *reply)
{
    json_scanner_free(&reply->scanner);
    buffer_free(&reply->aws_events.message);
    *reply = (struct llm_reply){0};
}

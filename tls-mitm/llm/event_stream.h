/* Reads AWS's binary event stream (application/vnd.amazon.eventstream), in which Bedrock streams a
 * reply. Each message has a JSON object. */
#pragma once

#include "base/buffer.h"
#include "tls-mitm/llm/report.h"

/* It starts zeroed. */
struct event_stream {
    struct buffer message; /* the part of the current message that has arrived */
    bool failed;           /* the stream is malformed, and the rest is ignored */
};

void event_stream_feed(struct event_stream *events, struct span bytes, struct llm_report *report);
/* Returns whether the input so far ends with a complete message. */
bool event_stream_is_complete(const struct event_stream *events);

/* Reads AWS's binary event stream (application/vnd.amazon.eventstream), in which Bedrock streams a
 * reply. Each message has a JSON object. */
#pragma once

#include "base/buffer.h"
#include "tls-mitm/llm/report.h"

/* Starts as zeros. */
struct event_stream {
    struct buffer message; /* the start of the one that is coming in */
    bool failed;           /* the rest is ignored */
};

void event_stream_feed(struct event_stream *events, struct span bytes, struct llm_report *report);
/* All that it was fed is whole. */
bool event_stream_is_at_rest(const struct event_stream *events);

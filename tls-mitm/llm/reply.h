/* Reads a model's reply as it streams by: JSON, or events that carry JSON. */
#pragma once

#include "tls-mitm/llm/event_stream.h"

#define LAST_EVENT "[DONE]"

enum llm_reply_format {
    REPLY_FORMAT_UNKNOWN,
    REPLY_FORMAT_JSON,
    REPLY_FORMAT_EVENTS, /* server-sent */
    REPLY_FORMAT_AWS_EVENTS,
};

/* It starts zeroed. */
struct llm_reply {
    struct llm_report report;
    bool has_ended; /* the reply ended, and was not cut off */

    enum llm_reply_format format;
    struct json_scanner scanner;
    struct event_stream aws_events;
    uint64_t line_len;
    bool line_is_other; /* the current line does not start with "data:" */
    bool after_return;
    char data_start[sizeof " " LAST_EVENT]; /* the start of the current event's data */
    size_t data_start_len;
};

void llm_reply_feed(struct llm_reply *reply, struct span bytes);
/* Call it at the end of a body, or of a WebSocket message. */
void llm_reply_end(struct llm_reply *reply);
/* Leaves the struct zeroed, ready for another reply. */
void llm_reply_free(struct llm_reply *reply);

/* Reads a model's reply as it streams by: JSON, or events that carry JSON. */
#pragma once

#include "tls-mitm/llm/event_stream.h"

#define LAST_EVENT "[DONE]"

enum reply_form {
    FORM_UNKNOWN,
    FORM_JSON,
    FORM_EVENTS, /* server-sent */
    FORM_AWS_EVENTS,
};

/* Starts as zeros. */
struct llm_reply {
    struct llm_report report;
    bool has_ended; /* in good order */

    enum reply_form form;
    struct scanner scanner;
    struct event_stream aws_events;
    uint64_t line_len;
    bool line_is_other; /* it does not start with "data:" */
    bool after_return;
    char data_start[sizeof " " LAST_EVENT]; /* of the event that is coming in */
    size_t data_start_len;
};

void llm_reply_feed(struct llm_reply *reply, struct span bytes);
/* At the end of a body, or of a WebSocket message. */
void llm_reply_end(struct llm_reply *reply);
/* Leaves it as new. */
void llm_reply_free(struct llm_reply *reply);

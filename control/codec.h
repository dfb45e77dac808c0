/* Encodes and decodes whole messages, for the client and the server alike. */
#pragma once

#include "base/error.h"
#include "control/protocol.h"

enum control_message_kind {
    CONTROL_MESSAGE_NONE, /* nothing has come yet, or an event that this release does not know */
    CONTROL_MESSAGE_EVENT,
    CONTROL_MESSAGE_REPLY,
};

/* One message from the supervisor. */
struct control_message {
    enum control_message_kind kind;
    union {
        struct control_event event;
        union control_reply reply;
    };
};

/* Each adds one line to `out`. A lack of memory marks the buffer. `reply` may be NULL for a request
 * whose reply is empty. */
void control_encode_request(const struct control_request *request, struct buffer *out);
void control_encode_input(const struct control_input *input, struct buffer *out);
void control_encode_event(const struct control_event *event, struct buffer *out);
void control_encode_reply(enum control_request_kind kind, const union control_reply *reply,
                          struct buffer *out);
void control_encode_error(const struct error *error, struct buffer *out);

/* Each reads one line. What it fills borrows only from `arena`. */
MUST_USE struct result control_decode_request(struct span line, struct arena *arena,
                                              struct control_request *request, struct error *err);
/* False for an input that is malformed or unknown. */
MUST_USE bool control_decode_input(struct span line, struct arena *arena,
                                   struct control_input *input);
/* `kind` is that of the call's request. An error from the supervisor becomes `err`. */
MUST_USE struct result control_decode_message(enum control_request_kind kind, struct span line,
                                              struct arena *arena, struct control_message *message,
                                              struct error *err);

/* Whether the reply comes only when the work ends, so that a time limit would be wrong. */
bool control_may_take_long(enum control_request_kind kind);

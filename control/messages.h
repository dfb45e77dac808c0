/* The wire form of each message. Only for codec.c and json.c. */
#pragma once

#include "control/layout.h"
#include "control/protocol.h"

struct request_form {
    const char *command;
    const struct layout *request; /* of its member of struct control_request; or NULL */
    const struct layout *reply;   /* of its member of union control_reply; or NULL */
    /* For a request with events: the key that tells its reply from them. Else NULL. */
    const char *reply_key;
    /* The reply comes when the work ends, so a client sets no time limit. */
    bool may_take_long;
};

/* An event or an input. It is recognised by having `key`, which is `true` if it has no layout. */
struct keyed_form {
    const char *key;
    const struct layout *layout; /* of the whole struct control_event or struct control_input */
};

extern const struct request_form request_forms[CONTROL_REQUEST_KIND_COUNT];
extern const struct keyed_form event_forms[CONTROL_EVENT_KIND_COUNT];
extern const struct keyed_form input_forms[CONTROL_INPUT_KIND_COUNT];

extern const struct layout status_layout;
extern const struct layout attachment_layout;
extern const struct layout setup_layout;
extern const struct layout overlay_layout;
extern const struct layout configuration_layout;
extern const struct layout configured_layout;
extern const struct layout abort_layout;
extern const char *const secret_state_words[];

/* The handlers of control requests, and what they share. For this folder alone. */
#pragma once

#include "control/server.h"
#include "supervisor/supervisor.h"

/* As control_handler in control/server.h. */
typedef struct result request_handler(struct supervisor *supervisor, struct control_caller *caller,
                                      struct control_request *request, struct error *err);

request_handler handle_status, handle_stop, handle_reload;
request_handler handle_get_policy, handle_replace_policy;
request_handler handle_set_secret, handle_revoke_secret, handle_renew_secret;
request_handler handle_list_refusals;
request_handler handle_allow, handle_add_secret, handle_add_ports, handle_remove_ports;
request_handler handle_new_logins, handle_confirm_login;
request_handler handle_health, handle_set_overlay, handle_abort;

/* A reply that is sent once the gate has acknowledged a change, so that the change is in force when
 * the client returns. */
struct deferred_reply {
    struct gate_ack ack; /* give this to the gate, as the last step that can fail */
    struct supervisor *supervisor;
    struct control_caller *caller;
    union control_reply reply;
};

/* It lasts as long as the caller. */
MUST_USE struct result defer_reply(struct supervisor *supervisor, struct control_caller *caller,
                                   struct deferred_reply **deferred, struct error *err);

/* The supervisor's end of the control protocol. It accepts callers, decodes their requests, and
 * gives each to its handler. It knows nothing of what the requests do. */
#pragma once

#include "control/codec.h"
#include "control/directory.h"

struct event_base;
struct control_server;
/* One connection, from its request until it is answered or has gone. */
struct control_caller;

/* After a success the handler has replied, or will. After a failure the server refuses the caller
 * with `err`. The request lasts only until the handler returns. A handler may keep a stream, and
 * then sets it to -1. */
typedef struct result control_handler(void *context, struct control_caller *caller,
                                      struct control_request *request, struct error *err);

struct control_server_setup {
    struct event_base *loop;
    struct control_address address; /* borrowed */
    control_handler *handle;
    void *context;
};

MUST_USE struct result control_server_open(const struct control_server_setup *setup,
                                           struct control_server **opened, struct error *err);
/* Serves a connection to a child process, which may send one request after another. Takes over
 * `fd`. */
MUST_USE struct result control_server_adopt(struct control_server *server, int fd,
                                            struct error *err);
/* Ends the connections from control_server_adopt(). */
void control_server_drop_children(struct control_server *server);
/* Removes the socket, and ends every call. Callers of caller_reply_at_close() get `failure`, or
 * their reply if that is NULL. `server` may be NULL. */
void control_server_close(struct control_server *server, const struct error *failure);
/* Sends a notice to the callers of caller_reply_at_close(). */
void control_server_notify_waiting(struct control_server *server, const char *text);

/* Each of these two ends the call: the hooks are forgotten, and the caller's arena is freed.
 * `reply` may be NULL if the request's reply is empty. */
void caller_reply(struct control_caller *caller, const union control_reply *reply);
void caller_refuse(struct control_caller *caller, const struct error *err);
void caller_reply_at_close(struct control_caller *caller);

/* Fails if the caller has gone, or does not read. */
struct result caller_send_event(struct control_caller *caller, const struct control_event *event);

/* A handler that replies later must learn if its caller has gone by then. */
struct caller_hooks {
    void (*on_input)(const struct control_input *input, void *context); /* may be NULL */
    void (*on_gone)(void *context); /* the caller is freed after this; do not reply */
    void *context;
};

void caller_set_hooks(struct control_caller *caller, struct caller_hooks hooks);
/* The connection came from control_server_adopt(), not from the socket. */
bool caller_is_child(const struct control_caller *caller);
/* Memory that lasts as long as the caller. */
struct arena *caller_arena(struct control_caller *caller);

/* The client of the control protocol. It prints nothing, and leaves the process's signals,
 * environment and standard streams alone.
 *
 * A program that may block uses control_call_open_blocking(), and then control_call_finish() or
 * control_call_wait(). A program with an event loop uses control_call_open() and
 * control_call_read(), which watch.h does for libevent.
 *
 * Replies and events borrow from the arena that is passed in. An error from the supervisor comes
 * back as `err`, with its code. */
#pragma once

#include "control/codec.h"
#include "control/directory.h"

enum {
    /* How long to wait for a reply, unless control_may_take_long(). */
    CONTROL_REPLY_TIMEOUT_S = 60
};

/* The text of the error for a suspended sandbox, for its ID. */
#define CONTROL_SUSPENDED "the sandbox '%s' is suspended; continue it with fg or bg, or stop it"

/* One request, from its sending to its reply. */
struct control_call;

/* Connects and sends the request. Never blocks. After ERROR_TOO_LARGE and ERROR_SANDBOX_ENDED,
 * errno tells the cause. */
MUST_USE struct result control_call_open(struct control_address address,
                                         const struct control_request *request,
                                         struct control_call **opened, struct error *err);
/* The same over a connected socket that does not block. Takes over `fd`. */
MUST_USE struct result control_call_open_over(int fd, const struct control_request *request,
                                              struct control_call **opened, struct error *err);
/* As control_call_open(), for a caller that will block. A suspended sandbox would never answer, so
 * that is an error, unless the request is CONTROL_STOP. */
MUST_USE struct result control_call_open_blocking(struct control_address address,
                                                  const struct control_request *request,
                                                  struct control_call **opened, struct error *err);
/* Takes over a socket that the supervisor has handed to this process, for control_call_next(). */
MUST_USE struct result control_call_adopt(int fd, struct control_call **call, struct error *err);
/* Sends another request, once the last has been answered. Only a connection that the supervisor
 * has handed to a child of its own stays open for that. Blocks until the request is sent. */
MUST_USE struct result control_call_next(struct control_call *call,
                                         const struct control_request *request, struct error *err);
/* `call` may be NULL. Before the reply, this cancels an exec or a copy. */
void control_call_close(struct control_call *call);
DEFINE_OWNED(struct control_call, control_call_close)

/* Fails if the sandbox has ended, which the next read reports too. */
struct result control_call_send(struct control_call *call, const struct control_input *input);

/* When this descriptor is readable, call control_call_read() until it gives CONTROL_MESSAGE_NONE.
 */
int control_call_fd(const struct control_call *call);
/* Never blocks. A reply or a failure is the last thing that a call gives. */
MUST_USE struct result control_call_read(struct control_call *call, struct arena *arena,
                                         struct control_message *message, struct error *err);
/* Blocks until an event or the reply has come. */
MUST_USE struct result control_call_wait(struct control_call *call, struct arena *arena,
                                         struct control_message *message, struct error *err);
/* Blocks until the reply has come, and drops events. `reply` may be NULL. */
MUST_USE struct result control_call_finish(struct control_call *call, struct arena *arena,
                                           union control_reply *reply, struct error *err);

/* The pid of the sandbox's supervisor if job control has suspended it, as after Ctrl-Z; else 0. */
pid_t control_find_suspended(struct control_address address);

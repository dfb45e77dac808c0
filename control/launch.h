/* Starts a supervisor for a detached sandbox, with a CONTROL_LAUNCH request. There is no control
 * socket yet, so the request travels on a socket that is the new process's standard input. The
 * reply comes once the sandbox runs; an error comes once the failed start has been cleaned up. */
#pragma once

#include "base/child.h"
#include "control/client.h"

/* The client's end. `env` is the supervisor's whole environment, which names its state folder and
 * has the values of secrets. `process` forks the supervisor and exits, so the sandbox outlives the
 * client. Reap it with child_kill() once the call has ended. */
MUST_USE struct result control_launch_open(const struct control_launch *launch, char *const *env,
                                           struct child *process, struct control_call **call,
                                           struct error *err);

/* The supervisor's end. Both borrow `socket`. `launch` borrows from `arena`. */
MUST_USE struct result control_launch_receive(int socket, struct arena *arena,
                                              struct control_launch *launch, struct error *err);
/* `failure` is NULL if the sandbox has started. */
void control_launch_answer(int socket, const struct error *failure);

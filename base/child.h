/* A child process: how it is started, watched, signalled and reaped. */
#pragma once

#include <sys/types.h>

#include "base/spawn.h"

struct event;
struct event_base;

enum {
    CHILD_NO_TIME_LIMIT = -1,
    /* In place of a status: the child was killed because its time was up. */
    CHILD_TIMED_OUT = -1,
};

/* `status` is as a shell reports it (128 + N after signal N), or CHILD_TIMED_OUT. The child has
 * been reaped, so the callback may free the struct or start another child in it. */
typedef void child_exit_callback(int status, void *context);

/* A zeroed struct has no process. After fork() or clone(), use `(struct child){.pid = pid}`.
 * The struct must not move while it is watched. */
struct child {
    pid_t pid; /* 0 once it has been reaped */
    struct event *watcher;
    child_exit_callback *on_exit;
    void *context;
};

static inline bool child_is_running(const struct child *child)
{
    return child->pid > 0;
}

/* Starts any program. keyweir's own programs are started by helper_spawn(). */
MUST_USE struct result child_start(struct child *child, const struct spawn *spawn,
                                   struct error *err);

/* Calls `on_exit` from the loop once the child has ended. On failure the child is killed. */
MUST_USE struct result child_watch(struct child *child, struct event_base *loop, int time_limit_ms,
                                   child_exit_callback *on_exit, void *context, struct error *err);

/* Does nothing if there is no process. */
void child_signal(const struct child *child, int number);

/* These three block until the child is reaped, and return its status, or 0 if there is no process.
 * They end a watch without calling its callback. */
int child_wait(struct child *child);
int child_wait_at_most(struct child *child, int time_limit_ms);
/* A child that had ended already gives its own status, not SIGKILL's. */
int child_kill(struct child *child);

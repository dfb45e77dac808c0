/* Watches children through pidfds. No SIGCHLD handler is needed, and each owner reaps only its own
 * child. A pid cannot be reused before it is reaped, so signalling by pid is safe. */
#include "base/child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/owning_event.h"

struct result child_start(struct child *child, const struct spawn *spawn, struct error *err)
{
    *child = (struct child){0};
    return spawn_start(spawn, &child->pid, err);
}

static void on_pidfd(evutil_socket_t fd, short what, void *context)
{
    struct child *child = context;
    int status = child_kill(child);

    (void)fd;
    child->on_exit(what & EV_READ ? status : CHILD_TIMED_OUT, child->context);
}

struct result child_watch(struct child *child, struct event_base *loop, int time_limit_ms,
                          child_exit_callback *on_exit, void *context, struct error *err)
{
    const struct timeval limit = {.tv_sec = time_limit_ms / 1000,
                                  .tv_usec = time_limit_ms % 1000 * 1000L};
    AUTO_CLOSE int pidfd = pidfd_open(child->pid, 0);

    close_event(&child->watcher);
    child->on_exit = on_exit;
    child->context = context;
    if (pidfd >= 0 && (child->watcher = event_new(loop, pidfd, EV_READ, on_pidfd, child))) {
        fd_move(&pidfd);
        if (event_add(child->watcher, time_limit_ms == CHILD_NO_TIME_LIMIT ? NULL : &limit) == 0)
            return RESULT_OK;
    }
    error_errno(err, "cannot watch a child process");
    child_kill(child);
    return RESULT_FAILED;
}

void child_signal(const struct child *child, int number)
{
    if (child_is_running(child))
        kill(child->pid, number);
}

int child_wait(struct child *child)
{
    int status = child_is_running(child) ? spawn_wait(child->pid) : 0;

    child->pid = 0;
    close_event(&child->watcher);
    return status;
}

static bool ends_within(const struct child *child, int time_limit_ms)
{
    AUTO_CLOSE int pidfd = pidfd_open(child->pid, 0);
    int64_t deadline_ms = (int64_t)clock_ms() + time_limit_ms;
    int ready;

    do {
        int64_t left_ms = deadline_ms - (int64_t)clock_ms();

        ready = poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1,
                     left_ms > 0 ? (int)left_ms : 0);
    } while (ready < 0 && errno == EINTR);
    return ready == 1;
}

int child_wait_at_most(struct child *child, int time_limit_ms)
{
    if (!child_is_running(child) || time_limit_ms == CHILD_NO_TIME_LIMIT ||
        ends_within(child, time_limit_ms))
        return child_wait(child);

    /* Without a free descriptor for the pidfd, we learn only now that it ended in time. */
    int status = child_kill(child);

    return status == EXIT_SIGNAL_BASE + SIGKILL ? CHILD_TIMED_OUT : status;
}

int child_kill(struct child *child)
{
    child_signal(child, SIGKILL);
    return child_wait(child);
}

/* The one back-off for all listeners. */
#include "base/accept.h"

#include <errno.h>

enum {
    PAUSE_US = 100 * 1000
};

static bool is_paused(const struct event *listener)
{
    return !(event_get_events(listener) & EV_READ);
}

void accept_watch(struct event *listener)
{
    event_add(listener, is_paused(listener) ? &(struct timeval){.tv_usec = PAUSE_US} : NULL);
}

static void reassign(struct event *listener, short events)
{
    if (event_get_events(listener) == events)
        return;
    event_del(listener);
    event_assign(listener, event_get_base(listener), event_get_fd(listener), events,
                 event_get_callback(listener), event_get_callback_arg(listener));
    accept_watch(listener);
}

void accept_back_off(struct event *listener)
{
    reassign(listener, EV_PERSIST);
}

int accept_from(struct event *listener, union socket_address *peer)
{
    int fd = accept4(event_get_fd(listener), peer ? &peer->any : NULL,
                     peer ? &(socklen_t){sizeof *peer} : NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int cause = errno;

    if (fd >= 0 || cause == EAGAIN || cause == ECONNABORTED)
        reassign(listener, EV_PERSIST | EV_READ);
    else
        accept_back_off(listener);
    errno = cause;
    return fd;
}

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

int accept_from(struct event *listener, union socket_address *peer)
{
    int fd = accept4(event_get_fd(listener), peer ? &peer->any : NULL,
                     peer ? &(socklen_t){sizeof *peer} : NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool must_pause =
        fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM);

    if (must_pause != is_paused(listener)) {
        event_del(listener);
        event_assign(listener, event_get_base(listener), event_get_fd(listener),
                     must_pause ? EV_PERSIST : EV_PERSIST | EV_READ, event_get_callback(listener),
                     event_get_callback_arg(listener));
        accept_watch(listener);
    }
    return fd;
}

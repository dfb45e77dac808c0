/* After a command has ended, a background process may still write to its output. That output is
 * read and discarded, because writing to a closed pipe would kill the process. Each such output is
 * held open by a process, so the limit on processes also limits their number. */
#include <errno.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "vm-launcher/guest/guest.h"

enum {
    EVENTS_PER_TURN = 32
};

static int watcher;

struct result background_output_watch(int *events, struct error *err)
{
    *events = watcher = epoll_create1(EPOLL_CLOEXEC);
    return watcher < 0 ? error_errno(err, "cannot watch its commands' outputs") : RESULT_OK;
}

void background_output_add(int *fd)
{
    if (*fd >= 0 && epoll_ctl(watcher, EPOLL_CTL_ADD, *fd,
                              &(struct epoll_event){.events = EPOLLIN, .data = {.fd = *fd}}) == 0)
        *fd = -1;
    fd_close(fd);
}

void background_output_discard(void)
{
    struct epoll_event events[EVENTS_PER_TURN];
    char bytes[FRAME_DATA_MAX];
    int count = epoll_wait(watcher, events, EVENTS_PER_TURN, 0);

    for (int i = 0; i < count; i++) {
        int fd = events[i].data.fd;
        ssize_t len = read(fd, bytes, sizeof bytes);

        /* A terminal ends with EIO. The descriptor is removed from epoll explicitly, because a job
         * that has just been forked may still have a copy of it. */
        if (len == 0 || (len < 0 && errno != EAGAIN)) {
            epoll_ctl(watcher, EPOLL_CTL_DEL, fd, NULL);
            close(fd);
        }
    }
}

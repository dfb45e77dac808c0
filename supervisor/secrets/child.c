#include "supervisor/secrets/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/owning_event.h"
#include "base/spawn.h"

enum {
    OUTPUT_SIZE_MAX = 64 << 10,
    READ_SIZE = 4096
};

static int reap(struct capture *child)
{
    int status = 0;

    if (child->pid > 0) {
        kill(child->pid, SIGKILL);
        status = spawn_wait(child->pid);
    }
    child->pid = 0;
    close_event(&child->readable);
    close_event(&child->exited);
    return status;
}

void capture_stop(struct capture *child)
{
    reap(child);
    buffer_free(&child->output);
}

static void read_output(evutil_socket_t fd, short what, void *context)
{
    struct capture *child = context;
    ssize_t len = 1;

    (void)what;
    for (char *room; len > 0 && child->output.len <= OUTPUT_SIZE_MAX &&
                     (room = buffer_reserve(&child->output, READ_SIZE));)
        child->output.len += (len = read(fd, room, READ_SIZE)) > 0 ? (size_t)len : 0;
    if (len > 0)
        kill(child->pid, SIGKILL);
    if (len >= 0)
        event_del(child->readable);
}

/* Its exit is what counts: an agent that it left running may keep the pipe open for good. */
static void on_exited(evutil_socket_t fd, short what, void *context)
{
    struct capture *child = context;
    char fault[64] = "";

    (void)fd;
    read_output(event_get_fd(child->readable), EV_READ, child);

    CLEANUP(buffer_free) struct buffer output = child->output;
    int status = reap(child);

    child->output = (struct buffer){0};
    if (what & EV_TIMEOUT)
        snprintf(fault, sizeof fault, "took longer than %u s", child->timeout_s);
    else if (output.len > OUTPUT_SIZE_MAX || output.failed)
        snprintf(fault, sizeof fault, "printed more than 64 KiB");
    else if (status)
        snprintf(fault, sizeof fault, "exited with status %d", status);
    child->done(*fault ? fault : NULL, buffer_span(&output), child->context);
}

static bool watch(struct capture *child, struct event **event, int fd, short what,
                  event_callback_fn callback)
{
    *event = fd < 0 ? NULL : event_new(child->loop, fd, what, callback, child);
    if (!*event)
        fd_close(&fd);
    return *event;
}

struct result capture_start(struct capture *child, const char *const *argv, const char *const *env,
                            int input, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start %s", argv[0]);

    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    const int fds[] = {input, writer, -1};

    fcntl(reader, F_SETFL, O_NONBLOCK);
    TRY(spawn_start(&(struct spawn){(char **)argv, (char **)env, fds, COUNT_OF(fds),
                                    .new_session = child->new_session},
                    &child->pid, err));
    if (watch(child, &child->readable, fd_move(&reader), EV_READ | EV_PERSIST, read_output) &&
        watch(child, &child->exited, (int)syscall(SYS_pidfd_open, child->pid, 0), EV_READ,
              on_exited) &&
        event_add(child->readable, NULL) == 0 &&
        event_add(child->exited, &(struct timeval){child->timeout_s, 0}) == 0)
        return RESULT_OK;
    error_errno(err, "cannot watch %s", argv[0]);
    capture_stop(child);
    return RESULT_FAILED;
}

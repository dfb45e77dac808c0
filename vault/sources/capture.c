/* Starts a program with a pipe as its output, and collects that until the program exits. */
#include "vault/sources/capture.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>

#include "base/owning_event.h"

enum {
    OUTPUT_SIZE_MAX = 64 << 10,
    READ_SIZE = 4096
};

void capture_stop(struct capture *capture)
{
    child_kill(&capture->process);
    close_event(&capture->readable);
    buffer_free(&capture->output);
}

static bool has_too_much(const struct buffer *output)
{
    return output->len > OUTPUT_SIZE_MAX || output->failed;
}

static void read_output(evutil_socket_t fd, short what, void *context)
{
    struct capture *capture = context;
    struct buffer *output = &capture->output;

    (void)what;
    for (char *room; !has_too_much(output) && (room = buffer_reserve(output, READ_SIZE));) {
        ssize_t len = read(fd, room, READ_SIZE);

        if (len == 0)
            event_del(capture->readable);
        if (len <= 0)
            return;
        output->len += (size_t)len;
    }
    child_signal(&capture->process, SIGKILL);
    event_del(capture->readable);
}

/* The exit ends the capture, and not the end of the pipe: the program may have left an agent
 * running, which keeps the pipe open. */
static void on_exited(int status, void *context)
{
    struct capture *capture = context;
    char fault[64] = "";

    read_output(event_get_fd(capture->readable), EV_READ, capture);
    close_event(&capture->readable);

    CLEANUP(buffer_free) struct buffer output = capture->output;

    capture->output = (struct buffer){0};
    if (status == CHILD_TIMED_OUT)
        snprintf(fault, sizeof fault, "took longer than %u s", capture->timeout_s);
    else if (has_too_much(&output))
        snprintf(fault, sizeof fault, "printed more than 64 KiB");
    else if (status)
        snprintf(fault, sizeof fault, "exited with status %d", status);
    capture->done(*fault ? fault : NULL, buffer_span(&output), capture->context);
}

static struct result open_output(struct capture *capture, int *writer, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");

    AUTO_CLOSE int reader = ends[0];

    *writer = ends[1];
    fcntl(reader, F_SETFL, O_NONBLOCK);
    capture->readable =
        event_new(capture->loop, reader, EV_READ | EV_PERSIST, read_output, capture);
    if (!capture->readable)
        return error_no_memory(err);
    fd_move(&reader);
    return event_add(capture->readable, NULL) == 0 ? RESULT_OK : error_no_memory(err);
}

/* Cleans up unless the program has started and can be watched. */
static struct result watch(struct capture *capture, struct result started, struct error *err)
{
    int limit_ms = capture->timeout_s < INT_MAX / 1000 ? (int)capture->timeout_s * 1000 : INT_MAX;

    if (!result_failed(started) && !result_failed(child_watch(&capture->process, capture->loop,
                                                              limit_ms, on_exited, capture, err)))
        return RESULT_OK;
    capture_stop(capture);
    return RESULT_FAILED;
}

struct result capture_command(struct capture *capture, const char *const *argv,
                              const char *const *env, struct error *err)
{
    AUTO_CLOSE int writer = -1;
    struct result started = open_output(capture, &writer, err);
    const int fds[] = {-1, writer, -1};
    const struct spawn spawn = {
        .argv = (char **)argv, .env = (char **)env, .fds = fds, .fd_count = COUNT_OF(fds)};

    if (!result_failed(started))
        started = child_start(&capture->process, &spawn, err);
    return watch(capture, started, err);
}

struct result capture_helper(struct capture *capture, enum helper_program helper, int input,
                             struct error *err)
{
    AUTO_CLOSE int writer = -1;
    struct result started = open_output(capture, &writer, err);
    const int fds[] = {input, writer, -1};
    const struct spawn spawn = {.fds = fds, .fd_count = COUNT_OF(fds), .new_session = true};

    if (!result_failed(started))
        started = helper_spawn(&capture->process, helper, &spawn, err);
    return watch(capture, started, err);
}

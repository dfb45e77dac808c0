/* The client of the control protocol. The blocking form is a poll() around the other. */
#include "control/client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/file.h"
#include "control/connection.h"

enum {
    WAKE_EVERY_MS = 20,
    NO_TIMEOUT = -1,
};

struct control_call {
    struct control_connection connection;
    enum control_request_kind kind;
};

void control_call_close(struct control_call *call)
{
    if (call)
        control_connection_close(&call->connection);
    free(call);
}

static struct result call_new(int fd, struct control_call **call, struct error *err)
{
    if (!(*call = calloc(1, sizeof **call))) {
        close(fd);
        return error_no_memory(err);
    }
    (*call)->connection = control_connection_over(fd);
    return RESULT_OK;
}

static struct result send_request(struct control_call *call, const struct control_request *request,
                                  struct error *err)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    call->kind = request->kind;
    control_encode_request(request, &line);
    if (line.failed)
        return error_no_memory(err);
    if (!result_failed(control_connection_send(&call->connection, &line, &request->streams)))
        return RESULT_OK;

    int cause = errno;

    error_with_code(err, cause == E2BIG ? ERROR_TOO_LARGE : ERROR_SANDBOX_ENDED,
                    "cannot ask the sandbox: %s", strerror(cause));
    errno = cause;
    return RESULT_FAILED;
}

struct result control_call_adopt(int fd, struct control_call **call, struct error *err)
{
    TRY(call_new(fd, call, err));
    (*call)->connection.line_max = CONTROL_CHILD_MESSAGE_MAX;
    return RESULT_OK;
}

struct result control_call_next(struct control_call *call, const struct control_request *request,
                                struct error *err)
{
    fcntl(call->connection.fd, F_SETFL, 0);

    struct result sent = send_request(call, request, err);

    fcntl(call->connection.fd, F_SETFL, O_NONBLOCK);
    return sent;
}

struct result control_call_open_over(int fd, const struct control_request *request,
                                     struct control_call **opened, struct error *err)
{
    OWNED(control_call_close) struct control_call *call = NULL;

    TRY(call_new(fd, &call, err));
    TRY(send_request(call, request, err));
    *opened = MOVE(call);
    return RESULT_OK;
}

struct result control_call_open(struct control_address address,
                                const struct control_request *request, struct control_call **opened,
                                struct error *err)
{
    int fd;

    TRY(control_connect(address, &fd, err));
    return control_call_open_over(fd, request, opened, err);
}

/* The pid at the other end of `fd` if that process is stopped; else 0. */
static pid_t suspended_peer(int fd)
{
    CLEANUP(buffer_free) struct buffer status = {0};
    struct error ignored;
    struct ucred peer;
    struct path path;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        result_failed(path_format(&path, &ignored, "/proc/%d/status", (int)peer.pid)) ||
        result_failed(file_read(path.text, SIZE_MAX - 1, &status, &ignored)))
        return 0;
    return strstr(buffer_text(&status), "\nState:\tT") ? peer.pid : 0;
}

pid_t control_find_suspended(struct control_address address)
{
    AUTO_CLOSE int fd = -1;
    struct error ignored;

    return result_failed(control_connect(address, &fd, &ignored)) ? 0 : suspended_peer(fd);
}

struct result control_call_open_blocking(struct control_address address,
                                         const struct control_request *request,
                                         struct control_call **opened, struct error *err)
{
    OWNED(control_call_close) struct control_call *call = NULL;
    AUTO_CLOSE int fd = -1;

    TRY(control_connect(address, &fd, err));
    if (request->kind != CONTROL_STOP && suspended_peer(fd))
        return error_with_code(err, ERROR_UNAVAILABLE, CONTROL_SUSPENDED, address.id);
    TRY(call_new(fd_move(&fd), &call, err));
    TRY(control_call_next(call, request, err));
    *opened = MOVE(call);
    return RESULT_OK;
}

struct result control_call_send(struct control_call *call, const struct control_input *input)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    control_encode_input(input, &line);
    return control_connection_send(&call->connection, &line, NULL);
}

int control_call_fd(const struct control_call *call)
{
    return call->connection.fd;
}

struct result control_call_read(struct control_call *call, struct arena *arena,
                                struct control_message *message, struct error *err)
{
    struct span line;

    for (message->kind = CONTROL_MESSAGE_NONE; message->kind == CONTROL_MESSAGE_NONE;) {
        enum control_read_outcome outcome = control_connection_read(&call->connection, &line);

        if (outcome == CONTROL_READ_WAITING)
            break;
        if (outcome == CONTROL_READ_ENDED)
            return error_with_code(err, ERROR_SANDBOX_ENDED,
                                   "the sandbox ended before it answered");
        TRY(control_decode_message(call->kind, line, arena, message, err));
    }
    return RESULT_OK;
}

/* False after a timeout. */
static bool poll_for_input(int fd, int timeout_ms)
{
    struct pollfd input = {.fd = fd, .events = POLLIN};

    return TEMP_FAILURE_RETRY(poll(&input, 1, timeout_ms)) != 0;
}

static struct result wait_for_input(const struct control_call *call, struct error *err)
{
    int fd = control_call_fd(call);

    /* A command that stops itself again and again suspends its supervisor each time, so a
     * supervisor that is to stop may need waking more than once. */
    while (call->kind == CONTROL_STOP && !poll_for_input(fd, WAKE_EVERY_MS)) {
        pid_t suspended = suspended_peer(fd);

        if (suspended)
            kill(suspended, SIGCONT);
    }
    if (poll_for_input(fd, control_may_take_long(call->kind) ? NO_TIMEOUT
                                                             : CONTROL_REPLY_TIMEOUT_S * 1000))
        return RESULT_OK;
    return error_with_code(err, ERROR_NO_ANSWER, "the sandbox did not answer within a minute");
}

struct result control_call_wait(struct control_call *call, struct arena *arena,
                                struct control_message *message, struct error *err)
{
    for (;;) {
        TRY(control_call_read(call, arena, message, err));
        if (message->kind != CONTROL_MESSAGE_NONE)
            return RESULT_OK;
        TRY(wait_for_input(call, err));
    }
}

struct result control_call_finish(struct control_call *call, struct arena *arena,
                                  union control_reply *reply, struct error *err)
{
    struct control_message message = {.kind = CONTROL_MESSAGE_NONE};

    while (message.kind != CONTROL_MESSAGE_REPLY)
        TRY(control_call_wait(call, arena, &message, err));
    if (reply)
        *reply = message.reply;
    return RESULT_OK;
}

/* Copies one file into or out of a microVM, by the steps in control/copy.h. */
#include <errno.h>

#include "api/daemon/common/request.h"
#include "api/daemon/routes/table.h"
#include "base/owning_event.h"
#include "base/streams.h"
#include "control/copy.h"
#include "control/watch.h"
#include "vm-launcher/copy/transfer.h"

#define CONTENT_TYPE "application/octet-stream"

enum {
    READ_SIZE = 65536,
    COPY_TIMEOUT_S = 1800,
};

/* The request is answered once the supervisor has replied and both pipes have been read. */
struct file_copy {
    struct daemon_request *request;
    bool is_inward;
    struct control_watch *watch; /* NULL once the supervisor has replied */
    struct control_exit guest_exit;

    struct control_copy_pipes pipes; /* each is -1 once it has another owner */
    struct event *messages_readable;
    struct buffer messages;

    struct copy_transfer *transfer;
    bool has_transfer_failed;
    struct error transfer_failure;

    /* Outward, the transfer writes the file's content to a pipe that we read as fast as the HTTP
     * client does. */
    int content_writer;
    struct event *content_readable;
};

/* May be called twice. */
static void stop_copy(void *work)
{
    struct file_copy *copy = work;

    control_watch_free(MOVE(copy->watch));
    copy_transfer_free(MOVE(copy->transfer));
    control_copy_pipes_close(&copy->pipes);
    close_event(&copy->messages_readable);
    buffer_free(&copy->messages);
    fd_close(&copy->content_writer);
    close_event(&copy->content_readable);
}

/* If some of the file has been sent, the client can only be shown that the answer is cut short. */
static void fail_copy(struct file_copy *copy, const struct error *err)
{
    if (copy->request->exchange->status)
        exchange_end(copy->request->exchange, ANSWER_CUT_SHORT);
    else
        request_fail(copy->request, err);
    stop_copy(copy);
}

/* When one side fails, the other fails too. So the side that knows a cause chooses the code. */
static enum error_code code_of_failure(const struct file_copy *copy)
{
    if (copy->guest_exit.copy_failure == CONTROL_COPY_NO_SUCH_FILE)
        return ERROR_NO_SUCH_FILE;
    if (copy->guest_exit.copy_failure == CONTROL_COPY_IS_A_FOLDER)
        return ERROR_IS_A_FOLDER;
    if (copy->has_transfer_failed && copy->transfer_failure.code != ERROR_FAILED)
        return copy->transfer_failure.code;
    /* Any other problem with a path in the guest is the request's fault, and not the host's. */
    return ERROR_USAGE;
}

static void answer_if_done(struct file_copy *copy)
{
    CLEANUP(buffer_free) struct buffer quoted = {0};
    struct exchange *exchange = copy->request->exchange;
    struct error err;

    if (copy->watch || copy->transfer || copy->messages_readable || copy->content_readable)
        return;
    if (copy->has_transfer_failed || copy->guest_exit.status) {
        control_copy_quote_messages(&quoted, buffer_span(&copy->messages));
        error_with_code(&err, code_of_failure(copy), "%s%s", buffer_text(&quoted),
                        copy->has_transfer_failed ? copy->transfer_failure.text
                                                  : "the copy failed");
        fail_copy(copy, &err);
    } else if (exchange->status) {
        exchange_end(exchange, ANSWER_COMPLETE);
    } else {
        exchange_answer(exchange, copy->is_inward ? HTTP_NO_CONTENT : HTTP_OK, CONTENT_TYPE,
                        SPAN(""));
    }
}

static void on_messages(evutil_socket_t fd, short what, void *context)
{
    struct file_copy *copy = context;
    char bytes[READ_SIZE];
    ssize_t len = read(fd, bytes, sizeof bytes);

    (void)what;
    if (len > 0) {
        buffer_add(&copy->messages, span_first(span_bytes(bytes, (size_t)len),
                                               CONTROL_COPY_MESSAGES_MAX - copy->messages.len));
    } else if (len == 0 || errno != EAGAIN) {
        close_event(&copy->messages_readable);
        answer_if_done(copy);
    }
}

/* After a write, on_drained() asks for the next read. */
static void on_content(evutil_socket_t fd, short what, void *context)
{
    struct file_copy *copy = context;
    struct exchange *exchange = copy->request->exchange;
    char bytes[READ_SIZE];
    ssize_t len = read(fd, bytes, sizeof bytes);

    (void)what;
    if (len < 0) {
        event_add(copy->content_readable, NULL);
    } else if (len == 0) {
        close_event(&copy->content_readable);
        answer_if_done(copy);
    } else {
        if (!exchange->status)
            exchange_begin(exchange, CONTENT_TYPE);
        exchange_write(exchange, span_bytes(bytes, (size_t)len));
    }
}

static void on_drained(void *request)
{
    const struct file_copy *copy = ((struct daemon_request *)request)->work;

    if (copy->content_readable)
        event_add(copy->content_readable, NULL);
}

static void on_transferred(const struct copy_totals *totals, const struct error *failure,
                           void *context)
{
    struct file_copy *copy = context;
    const struct control_copy_totals sent = {
        .sha256 = totals->sha256, .bytes = totals->bytes, .files = totals->files};
    struct error err;

    copy->has_transfer_failed = failure != NULL;
    if (failure)
        copy->transfer_failure = *failure;
    copy_transfer_free(MOVE(copy->transfer));
    fd_close(&copy->content_writer);
    if (!copy->watch)
        answer_if_done(copy);
    else if (result_failed(
                 control_copy_send_totals(control_watch_call(copy->watch), sent, failure, &err)))
        fail_copy(copy, &err);
}

/* Takes over `*fd`. */
static struct result watch_pipe(struct file_copy *copy, int *fd, short flags,
                                event_callback_fn on_readable, struct event **event,
                                struct error *err)
{
    *event = event_new(copy->request->daemon->loop, *fd, EV_READ | flags, on_readable, copy);
    if (!*event)
        return error_no_memory(err);
    fd_move(fd);
    return event_add(*event, NULL) == 0 ? RESULT_OK : error_no_memory(err);
}

static struct result start_transfer(struct file_copy *copy, uint64_t capacity, struct error *err)
{
    struct exchange *exchange = copy->request->exchange;
    AUTO_CLOSE int content_reader = -1;

    if (copy->is_inward) {
        lseek(exchange->spool, 0, SEEK_SET);
    } else {
        TRY(pipe_open(&content_reader, &copy->content_writer, err));
        TRY(watch_pipe(copy, &content_reader, 0, on_content, &copy->content_readable, err));
        exchange->drained = on_drained;
    }

    const struct copy_transfer_setup setup = {
        .is_inward = copy->is_inward,
        .stream = fd_move(&copy->pipes.data),
        .capacity = capacity,
        .content = copy->is_inward ? exchange->spool : copy->content_writer,
    };

    return copy_transfer_start(&setup, copy->request->daemon->loop, on_transferred, copy,
                               &copy->transfer, err);
}

static bool has_started_transfer(const struct file_copy *copy)
{
    return copy->pipes.data < 0;
}

static void on_event(const struct control_event *event, void *context)
{
    struct file_copy *copy = context;
    struct error err;

    if (event->kind == CONTROL_EVENT_COPY_LIMITS && !has_started_transfer(copy) &&
        result_failed(start_transfer(copy, event->copy_limits.capacity, &err)))
        fail_copy(copy, &err);
}

static void on_reply(const union control_reply *reply, const struct error *failure, void *context)
{
    struct file_copy *copy = context;
    struct error err;

    if (failure) {
        fail_copy(copy, failure);
    } else if (!has_started_transfer(copy)) {
        error_set(&err, "the sandbox did not state the limits of the copy");
        fail_copy(copy, &err);
    } else {
        copy->guest_exit = reply->exit;
        control_watch_free(MOVE(copy->watch));
        answer_if_done(copy);
    }
}

static void close_streams(struct control_request *question)
{
    descriptors_close(&question->streams);
}

static struct result ask_for_copy(struct file_copy *copy, const char *path, struct error *err)
{
    struct control_address address = request_sandbox(copy->request);
    CLEANUP(close_streams)
    struct control_request question = {
        .kind = CONTROL_COPY,
        .copy = {.is_inward = copy->is_inward, .guest_path = path, .name = "", .host_path = "-"},
    };
    const struct control_watch_setup setup = {.loop = copy->request->daemon->loop,
                                              .timeout_s = COPY_TIMEOUT_S,
                                              .on_event = on_event,
                                              .on_end = on_reply,
                                              .context = copy};
    struct control_call *call;

    if (control_find_suspended(address))
        return error_with_code(err, ERROR_UNAVAILABLE, CONTROL_SUSPENDED, address.id);
    TRY(control_copy_open_streams(&question, &copy->pipes, err));
    TRY(control_call_open(address, &question, &call, err));
    TRY(control_watch_new(call, &setup, &copy->watch, err));
    return watch_pipe(copy, &copy->pipes.messages, EV_PERSIST, on_messages,
                      &copy->messages_readable, err);
}

static struct result start_copy(struct daemon_request *request, struct error *err)
{
    const char *path = exchange_parameter(request->exchange, "path");

    if (!path || path[0] != '/' || strlen(path) >= PATH_MAX)
        return error_usage(err, "name the file in the guest, as in ?path=/app/main.py");

    struct file_copy *copy = request_work(request, sizeof *copy, stop_copy);

    if (!copy)
        return error_no_memory(err);
    *copy = (struct file_copy){.request = request,
                               .is_inward = request->route->traits & ROUTE_TAKES_FILE,
                               .pipes = {.data = -1, .messages = -1},
                               .content_writer = -1};
    if (!result_failed(ask_for_copy(copy, path, err)))
        return RESULT_OK;
    stop_copy(copy);
    return RESULT_FAILED;
}

struct result file_put(struct daemon_request *request, struct error *err)
{
    return start_copy(request, err);
}

struct result file_get(struct daemon_request *request, struct error *err)
{
    return start_copy(request, err);
}

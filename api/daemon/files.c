/* Moves one file in or out, through `keyweir cp`. */
#include <errno.h>
#include <fcntl.h>

#include "api/daemon/request.h"
#include "base/owning_event.h"

#define CONTENT_TYPE "application/octet-stream"

enum {
    READ_SIZE = 65536
};

struct transfer {
    struct request *request;
    struct helper helper;
    struct event *readable; /* NULL once all that came out has been passed on */
    bool has_failed;
    struct error failure;
};

static void abandon(void *work)
{
    struct transfer *transfer = work;

    helper_stop(&transfer->helper);
    close_event(&transfer->readable);
}

static void finish(struct transfer *transfer)
{
    struct request *request = transfer->request;
    struct exchange *exchange = request->exchange;

    if (transfer->helper.pid || transfer->readable)
        return;
    /* What a guest says of a path is the caller's concern, and no failure of ours. */
    transfer->failure.code =
        strstr(transfer->failure.text, strerror(ENOENT)) ? ERROR_NO_SUCH_FILE : ERROR_USAGE;
    if (exchange->status)
        exchange_end(exchange, !transfer->has_failed);
    else if (transfer->has_failed)
        request_fail(request, &transfer->failure);
    else
        exchange_answer(exchange, exchange->spool < 0 ? HTTP_OK : HTTP_NO_CONTENT, CONTENT_TYPE,
                        SPAN(""));
}

static void on_copied(const struct error *err, void *context)
{
    struct transfer *transfer = context;

    if ((transfer->has_failed = err))
        transfer->failure = *err;
    finish(transfer);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct transfer *transfer = context;
    struct exchange *exchange = transfer->request->exchange;
    char bytes[READ_SIZE];
    ssize_t len = read(fd, bytes, sizeof bytes);

    (void)what;
    if (len <= 0) {
        close_event(&transfer->readable);
        finish(transfer);
        return;
    }
    if (!exchange->status)
        exchange_begin(exchange, CONTENT_TYPE);
    exchange_write(exchange, span_bytes(bytes, (size_t)len));
}

static void on_drained(void *context)
{
    const struct transfer *transfer = ((struct request *)context)->work;

    if (transfer->readable)
        event_add(transfer->readable, NULL);
}

static struct result start(struct request *request, int output, struct error *err)
{
    struct transfer *transfer = request->work;
    const char *path = exchange_parameter(request->exchange, "path");
    const char *remote = arena_printf(request->arena, "%s:%s", request->id, path ? path : "");
    int input = request->exchange->spool;

    if (!path || path[0] != '/' || strlen(path) >= PATH_MAX)
        return error_usage(err, "name the file in the guest, as in ?path=/app/main.py");
    if (!control_is_running(request_sandbox(request)))
        return error_with_code(err, ERROR_NOT_FOUND, "no sandbox with the ID '%s' is running",
                               request->id);
    transfer->request = request;
    transfer->helper = (struct helper){request->daemon, on_copied, transfer};
    return helper_start(
        &transfer->helper, request->tenant,
        (const char *[]){"cp", "--", input < 0 ? remote : "-", input < 0 ? "-" : remote, NULL},
        NULL, input, output, err);
}

struct result file_put(struct request *request, struct error *err)
{
    if (!request_work(request, sizeof(struct transfer), abandon))
        return error_no_memory(err);
    lseek(request->exchange->spool, 0, SEEK_SET);
    return start(request, -1, err);
}

struct result file_get(struct request *request, struct error *err)
{
    struct transfer *transfer = request_work(request, sizeof *transfer, abandon);
    int ends[2];

    if (!transfer || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start the copy");

    AUTO_CLOSE int theirs = ends[1];

    if (!(transfer->readable =
              event_new(request->daemon->loop, ends[0], EV_READ, on_readable, transfer)))
        return error_no_memory(err);
    request->exchange->drained = on_drained;
    TRY(start(request, theirs, err));
    event_add(transfer->readable, NULL);
    return RESULT_OK;
}

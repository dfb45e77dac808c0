/* Streams a sandbox's log or its output from the file, so a slow reader holds up nothing. */
#include <fcntl.h>

#include "api/daemon/request.h"
#include "audit/log.h"

enum {
    READ_SIZE = 65536,
    POLL_EVERY_US = 100000,
};

struct tail {
    struct request *request;
    int file;
    int sockets;
    struct event *timer;
    bool follows;
    bool is_log;
    uint64_t after;
    struct buffer unsent; /* the start of a record */
};

static void abandon(void *work)
{
    struct tail *tail = work;

    fd_close(&tail->file);
    fd_close(&tail->sockets);
    buffer_free(&tail->unsent);
    if (tail->timer)
        event_free(tail->timer);
}

/* Returns whether anything was written. */
static bool send_records(struct tail *tail)
{
    struct span rest = buffer_span(&tail->unsent);
    CLEANUP(buffer_free) struct buffer wanted = {0};

    for (const char *end; (end = span_find(rest, SPAN("\n")));) {
        struct span line = span_first(rest, (size_t)(end - rest.data) + 1);
        json_auto_t *record =
            tail->after ? json_loadb(line.data, line.len, JSON_ALLOW_NUL, NULL) : NULL;

        if (!record || (uint64_t)json_integer_value(json_field(record, "seq")) > tail->after)
            buffer_add(&wanted, line);
        rest = span_after(rest, line.len);
    }
    buffer_drop_front(&tail->unsent, tail->unsent.len - rest.len);
    exchange_write(tail->request->exchange, buffer_span(&wanted));
    tail->unsent.failed |= wanted.failed;
    return wanted.len;
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
    struct tail *tail = context;
    struct exchange *exchange = tail->request->exchange;
    /* Asked before the read, or the last records could slip between the two. */
    bool may_grow = tail->follows && control_is_running(tail->sockets, tail->request->id);
    char *room = buffer_reserve(&tail->unsent, READ_SIZE);
    ssize_t len = room ? read(tail->file, room, READ_SIZE) : -1;

    (void)fd, (void)what;
    if (len < 0 || (len == 0 && !may_grow)) {
        exchange_end(exchange, len == 0);
    } else if (len == 0) {
        evtimer_add(tail->timer, &(struct timeval){.tv_usec = POLL_EVERY_US});
    } else if (!tail->is_log) {
        exchange_write(exchange, span_bytes(room, (size_t)len));
    } else {
        tail->unsent.len += (size_t)len;
        if (!send_records(tail))
            evtimer_add(tail->timer, &(struct timeval){0});
    }
}

static void on_drained(void *context)
{
    evtimer_add(((struct tail *)((struct request *)context)->work)->timer, &(struct timeval){0});
}

static int open_file(const struct request *request, const char *ending)
{
    return open(tenant_path(request->daemon, request->tenant,
                            arena_printf(request->arena, LOGS_FOLDER "/%s%s", request->id, ending),
                            request->arena),
                O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static struct result start(struct request *request, bool is_log, struct error *err)
{
    struct tail *tail = request_work(request, sizeof *tail, abandon);
    const char *follow = exchange_parameter(request->exchange, "follow");
    const char *after = exchange_parameter(request->exchange, "after");

    if (!tail)
        return error_no_memory(err);
    *tail = (struct tail){request,
                          open_file(request, is_log ? LINK_ENDING : OUTPUT_ENDING),
                          -1,
                          evtimer_new(request->daemon->loop, on_turn, tail),
                          span_is(span_of(follow), "true"),
                          is_log};
    if (is_log && tail->file < 0)
        tail->file = open_file(request, LOG_ENDING);
    if (follow && !tail->follows && strcmp(follow, "false") != 0)
        return error_usage(err, "'follow' is true or false");
    if (after && (!is_log || !span_to_number(span_of(after), INT64_MAX, &tail->after)))
        return error_usage(err, "'after' takes the 'seq' of an event");
    if (tail->file < 0)
        return request_error(request, HTTP_NOT_FOUND, err, "no sandbox has had the ID '%s'",
                             request->id);
    if (!tail->timer)
        return error_no_memory(err);
    TRY(tenant_sockets(request->tenant, &tail->sockets, err));
    request->exchange->drained = on_drained;
    exchange_begin(request->exchange, is_log ? "application/x-ndjson" : "application/octet-stream");
    return RESULT_OK;
}

struct result tail_events(struct request *request, struct error *err)
{
    return start(request, true, err);
}

struct result tail_output(struct request *request, struct error *err)
{
    return start(request, false, err);
}

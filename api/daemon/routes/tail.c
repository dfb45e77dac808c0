/* Streams a sandbox's log or its output from the file, so that a slow client blocks nothing. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "api/daemon/common/request.h"
#include "api/daemon/routes/table.h"
#include "audit/lines.h"
#include "audit/store.h"
#include "console/output_cap.h"

enum {
    READ_SIZE = 65536,
    POLL_EVERY_US = 100000,
};

enum tail_source {
    TAIL_LOG,
    TAIL_OUTPUT,
};

struct tail {
    struct daemon_request *request;
    struct log_lines log;
    int output; /* or -1, for the log */
    struct event *timer;
    bool follows;
    uint64_t after;
    uint64_t position; /* in the output */
};

static void release_tail(void *work)
{
    struct tail *tail = work;

    fd_close(&tail->output);
    log_lines_close(&tail->log);
    if (tail->timer)
        event_free(tail->timer);
}

/* Both readers add to `to_send`, and return how many bytes they have read, or -1. */
static ssize_t read_records(struct tail *tail, struct buffer *to_send)
{
    struct span line = SPAN("");
    struct error ignored;
    size_t len = 0;

    for (; len < READ_SIZE; len += line.len + 1) {
        if (result_failed(log_lines_next(&tail->log, &line, &ignored)))
            return -1;
        if (!line.data)
            break;

        json_auto_t *record = tail->after ? json_loadb(line.data, line.len, 0, NULL) : NULL;

        if (!record || (uint64_t)json_integer_value(json_field(record, "seq")) > tail->after)
            buffer_printf(to_send, "%.*s\n", SPAN_FORMAT(line));
    }
    return to_send->failed ? -1 : (ssize_t)len;
}

static ssize_t read_output(struct tail *tail, struct buffer *to_send)
{
    if (result_failed(output_cap_read(tail->output, &tail->position, to_send)))
        return errno == EWOULDBLOCK ? 1 : -1; /* not the end yet, so try again */
    return (ssize_t)to_send->len;
}

static void send_more(evutil_socket_t fd, short what, void *context)
{
    CLEANUP(buffer_free) struct buffer to_send = {0};
    struct tail *tail = context;
    /* This is checked before the read. Otherwise the sandbox could write its last records and end
     * in between. */
    bool may_grow = tail->follows && control_is_running(request_sandbox(tail->request));
    ssize_t len = (tail->output < 0 ? read_records : read_output)(tail, &to_send);

    (void)fd, (void)what;
    if (len < 0 || (len == 0 && !may_grow))
        exchange_end(tail->request->exchange, len == 0 ? ANSWER_COMPLETE : ANSWER_CUT_SHORT);
    else if (to_send.len)
        exchange_write(tail->request->exchange, buffer_span(&to_send));
    else
        evtimer_add(tail->timer, &(struct timeval){.tv_usec = len ? 0 : POLL_EVERY_US});
}

static void on_drained(void *context)
{
    evtimer_add(((struct tail *)((struct daemon_request *)context)->work)->timer,
                &(struct timeval){0});
}

/* NULL if there is no such file. */
static const char *find_file(const struct daemon_request *request, const char *ending)
{
    const char *path = arena_printf(request->arena, "%s/" LOGS_FOLDER "/%s%s", request->state,
                                    request->id, ending);
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? path : NULL;
}

static struct result start_tail(struct daemon_request *request, enum tail_source source,
                                struct error *err)
{
    bool is_log = source == TAIL_LOG;
    struct tail *tail = request_work(request, sizeof *tail, release_tail);
    const char *follow = exchange_parameter(request->exchange, "follow");
    const char *after = exchange_parameter(request->exchange, "after");
    const char *file = find_file(request, is_log ? LINK_ENDING : OUTPUT_ENDING);

    if (!tail)
        return error_no_memory(err);
    file = is_log && !file ? find_file(request, LOG_ENDING) : file;
    *tail = (struct tail){.request = request,
                          .log = {.log = file},
                          .output = is_log || !file ? -1 : open(file, O_RDONLY | O_CLOEXEC),
                          .timer = evtimer_new(request->daemon->loop, send_more, tail),
                          .follows = span_is(span_of(follow), "true")};
    if (follow && !tail->follows && strcmp(follow, "false") != 0)
        return error_usage(err, "'follow' is true or false");
    if (after && !span_to_number(span_of(after), INT64_MAX, &tail->after))
        return error_usage(err, "'after' takes the 'seq' of an event");
    if (!file || (!is_log && tail->output < 0))
        return error_with_code(err, ERROR_NOT_FOUND, "no sandbox has had the ID '%s'", request->id);
    if (!tail->timer)
        return error_no_memory(err);
    request->exchange->drained = on_drained;
    exchange_begin(request->exchange, is_log ? "application/x-ndjson" : "application/octet-stream");
    return RESULT_OK;
}

struct result events_get(struct daemon_request *request, struct error *err)
{
    return start_tail(request, TAIL_LOG, err);
}

struct result output_get(struct daemon_request *request, struct error *err)
{
    return start_tail(request, TAIL_OUTPUT, err);
}

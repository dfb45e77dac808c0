/* Runs a command in a microVM, and answers with all that it printed. */
#include <errno.h>
#include <fcntl.h>

#include "api/daemon/common/call.h"
#include "api/daemon/routes/table.h"
#include "base/base64.h"
#include "base/owning_event.h"
#include "base/streams.h"

enum {
    OUTPUT_MAX = 4 << 20,
    READ_SIZE = 65536,
    TIMEOUT_DEFAULT_S = 600,
    TIMEOUT_MAX_S = 86400,
};

struct exec_output {
    struct event *readable;
    struct buffer bytes;
    bool is_truncated;
};

struct exec_work {
    struct exec_output outputs[2];
    struct event *writable;
    struct buffer input;
    size_t written;
    struct event *time_limit;
    uint32_t time_limit_s;
};

static void release_exec(void *work)
{
    struct exec_work *exec = work;

    for (size_t i = 0; i < COUNT_OF(exec->outputs); i++) {
        close_event(&exec->outputs[i].readable);
        buffer_free(&exec->outputs[i].bytes);
    }
    close_event(&exec->writable);
    buffer_free(&exec->input);
    if (exec->time_limit)
        event_free(MOVE(exec->time_limit));
}

/* Returns false if nothing could be read now. */
static bool take_output(struct exec_output *output)
{
    char bytes[READ_SIZE];
    ssize_t len = output->readable ? read(event_get_fd(output->readable), bytes, sizeof bytes) : -1;
    struct span read = span_bytes(bytes, len > 0 ? (size_t)len : 0);

    output->is_truncated |= read.len > OUTPUT_MAX - output->bytes.len;
    buffer_add(&output->bytes, span_first(read, OUTPUT_MAX - output->bytes.len));
    if (len == 0)
        close_event(&output->readable);
    return len > 0;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    take_output(context);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct exec_work *exec = context;
    struct span rest = span_after(buffer_span(&exec->input), exec->written);
    ssize_t len = write(fd, rest.data, rest.len);

    (void)what;
    if (len < 0 ? errno != EAGAIN : (exec->written += (size_t)len) == exec->input.len)
        close_event(&exec->writable);
}

static bool add_output(json_t *outcome, struct exec_output *output, const char *key,
                       const char *key_for_bytes)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};

    while (!output->is_truncated && take_output(output))
        continue;
    if (json_object_set_new(outcome, key,
                            json_stringn(buffer_text(&output->bytes), output->bytes.len)) == 0)
        return true;
    base64_encode(&encoded, buffer_span(&output->bytes));
    return json_object_set_new(outcome, key_for_bytes, json_string(buffer_text(&encoded))) == 0 &&
           !encoded.failed;
}

enum exec_ending {
    EXEC_EXITED,
    EXEC_TIMED_OUT,
};

static void answer(struct daemon_request *request, json_int_t status, enum exec_ending ending)
{
    struct exec_output *outputs = ((struct exec_work *)request->work)->outputs;
    json_auto_t *outcome =
        json_pack("{s:I, s:b}", "exit", status, "timed_out", ending == EXEC_TIMED_OUT);
    bool is_whole = !outputs[0].bytes.failed && !outputs[1].bytes.failed &&
                    add_output(outcome, &outputs[0], "stdout", "stdout_base64") &&
                    add_output(outcome, &outputs[1], "stderr", "stderr_base64");

    json_object_set_new(outcome, "truncated",
                        json_boolean(outputs[0].is_truncated || outputs[1].is_truncated));
    request_answer(request, HTTP_OK, is_whole ? MOVE(outcome) : NULL);
}

static void on_ended(struct daemon_request *request, const union control_reply *reply,
                     const struct error *err, void *exec)
{
    if (err)
        request_fail(request, err);
    else
        answer(request, reply->exit.status, EXEC_EXITED);
    release_exec(exec);
}

static void on_time_limit(evutil_socket_t fd, short what, void *context)
{
    const struct exec_work *exec = ((struct daemon_request *)context)->work;

    (void)fd, (void)what;
    calls_send(context, &(struct control_input){.kind = CONTROL_INPUT_TIME_LIMIT,
                                                .time_limit_s = exec->time_limit_s});
    calls_cancel(context);
    answer(context, EXIT_TIME_LIMIT, EXEC_TIMED_OUT);
}

static struct result open_streams(struct daemon_request *request, struct descriptors *theirs,
                                  struct error *err)
{
    struct exec_work *exec = request->work;

    for (size_t i = 0; i < theirs->count; i++) {
        struct event **event = i ? &exec->outputs[i - 1].readable : &exec->writable;
        int ours;

        TRY(i ? pipe_open(&ours, &theirs->fds[i], err) : pipe_open(&theirs->fds[i], &ours, err));
        fcntl(ours, F_SETFL, O_NONBLOCK);
        *event =
            i ? event_new(request->daemon->loop, ours, EV_READ | EV_PERSIST, on_readable,
                          &exec->outputs[i - 1])
              : event_new(request->daemon->loop, ours, EV_WRITE | EV_PERSIST, on_writable, exec);
        if (!*event || event_add(*event, NULL) < 0)
            return error_no_memory(err);
    }
    return RESULT_OK;
}

static const char **texts_in(const json_t *list, struct arena *arena)
{
    const char **texts = NULL;

    for (size_t i = 0; i < json_array_size(list); i++)
        texts_add(arena, &texts, json_item_text(list, i));
    return texts;
}

static struct result start_command(struct daemon_request *request, struct error *err)
{
    CLEANUP(descriptors_close)
    struct descriptors theirs = {.fds = {-1, -1, -1}, .count = CONTROL_STREAM_COUNT};
    const char **secrets = texts_in(json_field(request->body, "secrets"), request->arena);
    const char **values = NULL;

    /* A tenant can lend only the secrets that the sandbox was made with. */
    for (size_t left = texts_count(secrets); left; left--)
        texts_add(request->arena, &values, "");
    TRY(open_streams(request, &theirs, err));

    struct control_request question = {
        .kind = CONTROL_EXEC,
        .streams = theirs,
        .exec = {.argv = texts_in(json_field(request->body, "command"), request->arena),
                 .secrets = secrets,
                 .values = values},
    };
    struct daemon_call_setup setup = {
        .address = request_sandbox(request), .on_end = on_ended, .context = request->work};

    return call_start(request, &question, setup, err);
}

struct result sandbox_exec(struct daemon_request *request, struct error *err)
{
    const json_t *body = request->body;
    json_int_t timeout_s = json_field(body, "timeout")
                               ? json_integer_value(json_field(body, "timeout"))
                               : TIMEOUT_DEFAULT_S;
    struct exec_work *exec = request_work(request, sizeof *exec, release_exec);

    TRY(json_shape_check(body, "a command", "t:command! s:stdin s:stdin_base64 t:secrets i:timeout",
                         err));
    if (json_array_size(json_field(body, "command")) == 0)
        return error_usage(err, "\"command\" needs a program, as in [\"sh\", \"-c\", \"ls\"]");
    if (timeout_s < 1 || timeout_s > TIMEOUT_MAX_S)
        return error_usage(err, "\"timeout\" is from 1 to %d seconds", TIMEOUT_MAX_S);
    if (!exec || !(exec->time_limit = evtimer_new(request->daemon->loop, on_time_limit, request)))
        return error_no_memory(err);
    buffer_add(&exec->input, span_of(json_field_text(body, "stdin")));
    if (span_of(json_field_text(body, "stdin_base64")).len &&
        !base64_decode(&exec->input, span_of(json_field_text(body, "stdin_base64"))))
        return error_usage(err, "\"stdin_base64\" is not Base64");
    TRY(start_command(request, err));
    exec->time_limit_s = (uint32_t)timeout_s;
    evtimer_add(exec->time_limit, (&(struct timeval){.tv_sec = timeout_s}));
    return RESULT_OK;
}

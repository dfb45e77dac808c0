/* Asks a sandbox's netd, without waiting for it. */
#include <errno.h>
#include <signal.h>

#include "api/daemon/request.h"
#include "base/owning_event.h"

enum {
    ANSWER_TIMEOUT_S = 60,
    READ_SIZE = 16384
};

struct call {
    LIST_ENTRY(call) link;
    struct request *request;
    struct call_setup setup;
    struct event *readable;
    struct buffer unread;
};

static void call_end(struct call *call)
{
    LIST_REMOVE(call, link);
    close_event(&call->readable);
    buffer_free(&call->unread);
}

void calls_cancel(struct request *request)
{
    for (struct call *call; (call = LIST_FIRST(&request->calls)); call_end(call))
        /* A command whose caller just leaves is only hung up on. If this fails, it has ended. */
        if (call->setup.with &&
            result_failed(control_send(event_get_fd(call->readable),
                                       json_pack("{s:i}", "signal", SIGKILL), NULL)))
            continue;
}

static struct result read_answer(struct call *call, int fd, short what, json_t **answer,
                                 struct error *err)
{
    char *room = buffer_reserve(&call->unread, READ_SIZE);
    ssize_t len = room ? read(fd, room, READ_SIZE) : 0;

    if (len < 0 && what & EV_TIMEOUT)
        return error_with_code(err, ERROR_NO_ANSWER, "the sandbox did not answer within %u s",
                               call->setup.timeout_s);
    if (len < 0 && errno == EAGAIN)
        return RESULT_OK;
    if (len <= 0 || (call->unread.len += (size_t)len) > 2 * CONTROL_MESSAGE_MAX)
        return error_with_code(err, ERROR_SANDBOX_ENDED, "the sandbox ended before it answered");
    /* A command's notices come before its answer. */
    while (control_take_line(&call->unread, answer) && call->setup.with &&
           json_field(*answer, "notice"))
        json_decref(MOVE(*answer));
    return control_outcome(*answer, err);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct call *call = context;
    json_auto_t *answer = NULL;
    struct error err;
    bool has_failed = result_failed(read_answer(call, fd, what, &answer, &err));

    if (!answer && !has_failed)
        return;
    call_end(call);
    call->setup.done(call->request, has_failed ? NULL : answer, has_failed ? &err : NULL,
                     call->setup.context);
}

struct result call_start(struct request *request, struct call_setup setup, struct error *err)
{
    json_auto_t *question = setup.question;
    AUTO_CLOSE int fd = control_connect(setup.folder, setup.id, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd < 0 && errno != ENOENT && errno != ECONNREFUSED)
        return error_with_code(err, ERROR_UNAVAILABLE, "cannot reach the sandbox: %s",
                               strerror(errno));
    if (fd < 0)
        return error_with_code(err, ERROR_NOT_FOUND, "no sandbox with the ID '%s' is running",
                               setup.id);
    if (result_failed(control_send(fd, MOVE(question), setup.with)))
        return error_with_code(err, errno == E2BIG ? ERROR_TOO_LARGE : ERROR_SANDBOX_ENDED,
                               "cannot ask the sandbox: %s", strerror(errno));

    struct call *call = arena_alloc(request->arena, sizeof *call);

    if (!call || !(call->readable = event_new(request->daemon->loop, fd, EV_READ | EV_PERSIST,
                                              on_readable, call)))
        return error_no_memory(err);
    fd_move(&fd);
    call->request = request;
    call->setup = setup;
    LIST_INSERT_HEAD(&request->calls, call, link);
    return event_add(call->readable,
                     setup.timeout_s ? &(struct timeval){setup.timeout_s, 0} : NULL) == 0
               ? RESULT_OK
               : error_no_memory(err);
}

static void go_on(struct request *request, json_t *answer, const struct error *err, void *context)
{
    struct error later;

    if (err)
        request_fail(request, err);
    else if (result_failed((*(call_sequel **)context)(request, answer, &later)))
        request_fail(request, &later);
}

struct result call_sandbox(struct request *request, json_t *question, call_sequel *then,
                           struct error *err)
{
    call_sequel **sequel = arena_alloc(request->arena, sizeof *sequel);
    json_auto_t *owned = question;
    AUTO_CLOSE int folder = -1;
    /* A guest that is stopped first writes out its files, and netd limits that time itself. */
    bool is_stop = span_is(span_of(json_string_value(json_field(owned, "command"))), "stop");

    if (!sequel)
        return error_no_memory(err);
    *sequel = then;
    TRY(tenant_sockets(request->tenant, &folder, err));
    return call_start(request,
                      (struct call_setup){folder, request->id, MOVE(owned), NULL,
                                          is_stop ? 0 : ANSWER_TIMEOUT_S, go_on, sequel},
                      err);
}

struct result answer_nothing(struct request *request, json_t *answer, struct error *err)
{
    (void)answer, (void)err;
    request_answer(request, HTTP_NO_CONTENT, NULL);
    return RESULT_OK;
}

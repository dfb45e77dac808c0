/* Keeps the list of an HTTP request's control calls. */
#include "api/daemon/common/call.h"

#include <signal.h>

#include "control/watch.h"

struct daemon_call {
    LIST_ENTRY(daemon_call) link;
    struct daemon_request *request;
    struct daemon_call_setup setup;
    enum control_request_kind kind;
    struct control_watch *watch;
};

static void call_free(struct daemon_call *call)
{
    LIST_REMOVE(call, link);
    control_watch_free(MOVE(call->watch));
}

void calls_send(struct daemon_request *request, const struct control_input *input)
{
    struct daemon_call *call;

    LIST_FOREACH (call, &request->calls, link)
        control_call_send(control_watch_call(call->watch), input);
}

void calls_cancel(struct daemon_request *request)
{
    const struct control_input kill = {.kind = CONTROL_INPUT_SIGNAL, .signal = SIGKILL};

    for (struct daemon_call *call; (call = LIST_FIRST(&request->calls)); call_free(call))
        /* Closing the connection would only send the command SIGHUP. */
        if (call->kind == CONTROL_EXEC)
            control_call_send(control_watch_call(call->watch), &kill);
}

static void on_end(const union control_reply *reply, const struct error *err, void *context)
{
    struct daemon_call *call = context;

    call_free(call);
    call->setup.on_end(call->request, reply, err, call->setup.context);
}

struct result call_start(struct daemon_request *request, const struct control_request *question,
                         struct daemon_call_setup setup, struct error *err)
{
    struct daemon_call *call = arena_alloc(request->arena, sizeof *call);
    struct control_watch_setup watch = {.loop = request->daemon->loop,
                                        .timeout_s = setup.timeout_s,
                                        .arena = setup.arena,
                                        .on_end = on_end,
                                        .context = call};
    struct control_call *opened;

    if (request->arena->failed)
        return error_no_memory(err);
    *call = (struct daemon_call){.request = request, .setup = setup, .kind = question->kind};
    TRY(control_call_open(setup.address, question, &opened, err));
    TRY(control_watch_new(opened, &watch, &call->watch, err));
    LIST_INSERT_HEAD(&request->calls, call, link);
    return RESULT_OK;
}

static void on_sandbox_answered(struct daemon_request *request, const union control_reply *reply,
                                const struct error *failure, void *context)
{
    reply_handler *const *then = context;
    struct error err;

    if (failure)
        request_fail(request, failure);
    else if (result_failed((*then)(request, reply, &err)))
        request_fail(request, &err);
}

struct result call_sandbox(struct daemon_request *request, const struct control_request *question,
                           reply_handler *then, struct error *err)
{
    reply_handler **kept = arena_alloc(request->arena, sizeof *kept);
    struct daemon_call_setup setup = {
        .address = request_sandbox(request),
        .timeout_s = control_may_take_long(question->kind) ? 0 : CONTROL_REPLY_TIMEOUT_S,
        .on_end = on_sandbox_answered,
        .context = kept,
    };

    if (!kept)
        return error_no_memory(err);
    *kept = then;
    return call_start(request, question, setup, err);
}

struct result answer_no_content(struct daemon_request *request, const union control_reply *reply,
                                struct error *err)
{
    (void)reply, (void)err;
    request_answer(request, HTTP_NO_CONTENT, NULL);
    return RESULT_OK;
}

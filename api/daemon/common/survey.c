/* Asks many sandboxes for their status at once, so that one that hangs costs only a short wait. */
#include "api/daemon/common/survey.h"

#include "api/daemon/common/call.h"

enum {
    STATUS_TIMEOUT_S = 2
};

struct survey {
    struct surveyed_sandboxes sandboxes;
    size_t awaited;
    survey_handler *then;
};

static void count_down(struct daemon_request *request)
{
    struct survey *survey = request->work;
    struct error err;

    if (--survey->awaited == 0 && result_failed(survey->then(request, &survey->sandboxes, &err)))
        request_fail(request, &err);
}

static void on_status(struct daemon_request *request, const union control_reply *reply,
                      const struct error *err, void *context)
{
    struct survey *survey = request->work;
    struct surveyed_sandbox *sandbox = context;

    if (reply) {
        sandbox->has_answered = true;
        sandbox->status = reply->status;
    } else if (err->code != ERROR_NO_ANSWER && err->code != ERROR_UNAVAILABLE &&
               err->code != ERROR_UNSUPPORTED_VERSION) {
        TAILQ_REMOVE(&survey->sandboxes, sandbox, link); /* it has ended since it was listed */
    }
    count_down(request);
}

static struct result ask_sandboxes_of(struct daemon_request *request, const char *tenant,
                                      struct error *err)
{
    const struct control_request question = {.kind = CONTROL_STATUS};
    const char *state = tenant_state(request->daemon, tenant, request->arena);
    /* The configuration, which owns `tenant`, may be replaced before the answers come. */
    const char *name = arena_string(request->arena, span_of(tenant));
    struct survey *survey = request->work;
    const char **ids = NULL;

    TRY(request->arena->failed ? error_no_memory(err)
                               : control_list(state, request->arena, &ids, err));
    TEXTS_FOREACH (id, ids) {
        struct surveyed_sandbox *sandbox = arena_alloc(request->arena, sizeof *sandbox);
        struct daemon_call_setup setup = {.address = {.state = state, .id = id},
                                          .timeout_s = STATUS_TIMEOUT_S,
                                          .arena = request->arena,
                                          .on_end = on_status,
                                          .context = sandbox};

        if (!sandbox)
            return error_no_memory(err);
        *sandbox = (struct surveyed_sandbox){.tenant = name, .id = id};
        TAILQ_INSERT_TAIL(&survey->sandboxes, sandbox, link);
        survey->awaited++;
        if (result_failed(call_start(request, &question, setup, err)))
            on_status(request, NULL, err, sandbox);
    }
    return RESULT_OK;
}

struct result survey_start(struct daemon_request *request, const char *const *tenants,
                           survey_handler *then, struct error *err)
{
    struct survey *survey = request_work(request, sizeof *survey, NULL);

    if (!survey)
        return error_no_memory(err);
    /* The count starts at 1, so that it cannot reach 0 before all have been asked. */
    *survey = (struct survey){.awaited = 1, .then = then};
    TAILQ_INIT(&survey->sandboxes);
    TEXTS_FOREACH (tenant, tenants)
        TRY(ask_sandboxes_of(request, tenant, err));
    count_down(request);
    return RESULT_OK;
}

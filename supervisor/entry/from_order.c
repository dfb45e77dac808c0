/* Runs the steps of a setup that another supervisor has ordered, and answers that one. */
#include "base/file.h"
#include "supervisor/entry/entry.h"
#include "supervisor/requests/table.h"
#include "supervisor/setup/order.h"
#include "supervisor/supervisor.h"

/* Others will use the result, so nothing may change the guest or its rules. */
static struct result handle_request(void *context, struct control_caller *caller,
                                    struct control_request *request, struct error *err)
{
    if (request->kind == CONTROL_STATUS || request->kind == CONTROL_STOP ||
        request->kind == CONTROL_HEALTH || request->kind == CONTROL_GET_POLICY)
        return supervisor_handle_request(context, caller, request, err);
    return error_usage(err, "'%s' runs the steps of a setup, and can only be stopped",
                       supervisor_spec(context)->id);
}

static void on_started(void *context)
{
    (void)context;
}

static void on_failed(const struct error *failure, void *context)
{
    struct setup_answer *answer = context;

    answer->has_failed = true;
    answer->failure = *failure;
}

int launch_from_order(void)
{
    static char *no_command[] = {NULL};
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(buffer_free) struct buffer reply = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    struct setup_order order;
    struct error err;

    fd_add_content(BUILDER_FD_ORDER, &bytes);
    if (result_failed(setup_order_decode(buffer_span(&bytes), &arena, &order))) {
        error_usage(&err, "to run a sandbox's 'setup' now, use 'keyweir image build'");
        return error_report(&err);
    }

    struct setup_answer answer = {.steps_done = order.first_step};
    const struct launch launch = {
        .mode = &mode_setup,
        .request = {.file = "/setup",
                    .content = span_of(order.sandboxfile),
                    .allow = order.allow,
                    .tenant = order.tenant},
        .config = order.config,
        .id = order.id,
        .labels = order.labels,
        .command = no_command,
        .engine = order.engine,
        .start_hooks = &(struct start_hooks){.on_started = on_started,
                                             .on_failed = on_failed,
                                             .reports_failure = true,
                                             .context = &answer},
        .setup = {.order = &order, .steps_done = &answer.steps_done},
    };
    int status = supervisor_run(&launch, handle_request);

    setup_answer_encode(&reply, &answer);
    return reply.failed || result_failed(fd_write_all(BUILDER_FD_ANSWER, buffer_span(&reply)))
               ? EXIT_KEYWEIR_FAILED
               : status;
}

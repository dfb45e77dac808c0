/* The requests that add rules or a secret. */
#include "supervisor/additions.h"

#include "supervisor/requests/handlers.h"

static struct result check_takes_additions(const struct supervisor *supervisor, struct error *err)
{
    const struct spec *spec = supervisor_spec(supervisor);

    if (spec->launch->mode->has_fixed_policy)
        return error_usage(err,
                           "'%s' runs the steps of 'setup', whose result is cached under the "
                           "Sandboxfile's rules; add the rule there, and start again",
                           spec->id);
    if (supervisor_state(supervisor) == RUN_STARTING)
        return error_with_code(err, ERROR_UNAVAILABLE, "the sandbox is still starting; try again");
    if (run_state_is_over(supervisor_state(supervisor)))
        return error_with_code(err, ERROR_SANDBOX_ENDED, "the sandbox '%s' has ended", spec->id);
    return RESULT_OK;
}

struct result handle_allow(struct supervisor *supervisor, struct control_caller *caller,
                           struct control_request *request, struct error *err)
{
    struct rule_addition addition = {.rules = request->allow.rules, .saves = request->allow.saves};
    struct deferred_reply *deferred;

    TRY(check_takes_additions(supervisor, err));
    if (!texts_count(addition.rules))
        return error_usage(err, "the request has no rule");
    TRY(defer_reply(supervisor, caller, &deferred, err));

    struct result added = supervisor_add_rules(supervisor, &addition, err);

    deferred->reply.allowed.has_failed_to_save = addition.has_failed_to_save;
    if (addition.message.len)
        deferred->reply.allowed.message =
            arena_string(caller_arena(caller), buffer_span(&addition.message));
    buffer_free(&addition.message);
    TRY(added);
    netd_send_policy(supervisor_netd(supervisor), &deferred->ack);
    return RESULT_OK;
}

struct result handle_add_secret(struct supervisor *supervisor, struct control_caller *caller,
                                struct control_request *request, struct error *err)
{
    const char *text = request->secret.name ? request->secret.name : "";
    struct arena *arena = caller_arena(caller);
    const char *name = arena_printf(arena, "%.*s", (int)strcspn(text, "@"), text);
    struct deferred_reply *deferred;

    TRY(check_takes_additions(supervisor, err));
    TRY(defer_reply(supervisor, caller, &deferred, err));
    TRY(supervisor_add_secret(supervisor, text, request->secret.value, err));

    deferred->reply.added_secret = (struct control_added_secret){
        .placeholder = arena_printf(arena, "%s",
                                    leases_find(supervisor_leases(supervisor), name)->placeholder),
        .takes_exec = supervisor_spec(supervisor)->launch->mode->exec != NULL,
        .is_unmasked = console_has_direct_output(supervisor_console(supervisor))};
    netd_send_policy(supervisor_netd(supervisor), &deferred->ack);
    return RESULT_OK;
}

/* Changes the API's state, and the sandbox with it, through the control protocol. */
#include "api/opensandbox/egress.h"

#include "api/opensandbox/compile.h"
#include "api/opensandbox/stored_rules.h"

struct result egress_ask(const struct egress *egress, const struct control_request *request,
                         struct arena *arena, union control_reply *reply, struct error *err)
{
    TRY(control_call_next(egress->supervisor, request, err));
    return control_call_finish(egress->supervisor, arena, reply, err);
}

struct result egress_check_health(const struct egress *egress, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};

    return egress_ask(egress, &(struct control_request){.kind = CONTROL_HEALTH}, &arena, NULL, err);
}

static struct result set_overlay(const struct egress *egress, const struct egress_state *next,
                                 struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_request request = {.kind = CONTROL_SET_OVERLAY};

    TRY(compile_overlay(next, &arena, &request.overlay, err));
    /* A rule in deny.always must take effect even if it cuts off a binding's host. */
    request.overlay.refuses_denied_hosts = next->always_rules == egress->state.always_rules;
    if (next->policy != egress->state.policy)
        TRY(stored_rules_make_note(&egress->settings, next->policy, &arena, &request.overlay.note,
                                   err));
    return egress_ask(egress, &request, &arena, NULL, err);
}

struct result egress_switch(struct egress *egress, struct egress_state next, struct error *err)
{
    bool has_new_policy = next.policy != egress->state.policy;
    struct error not_restored;

    /* The file comes first, so that a policy that cannot be saved is never in force. */
    if (has_new_policy)
        TRY(stored_rules_write_policy_file(&egress->settings, next.policy, err));
    if (result_failed(set_overlay(egress, &next, err))) {
        if (has_new_policy && result_failed(stored_rules_write_policy_file(
                                  &egress->settings, egress->state.policy, &not_restored)))
            notice("%s", not_restored.text);
        return RESULT_FAILED;
    }
    json_incref(next.policy);
    json_incref(next.vault);
    json_incref(next.always_rules);
    egress_state_free(&egress->state);
    egress->state = next;
    return RESULT_OK;
}

struct span egress_mask_values(const void *context, struct span text, struct buffer *scratch)
{
    const struct egress *egress = context;
    const char *name;
    json_t *credential;

    buffer_add(scratch, text);
    if (scratch->failed)
        return SPAN("");
    json_object_foreach (json_field(egress->state.vault, "credentials"), name, credential) {
        struct span value = span_of(json_field_text(credential, "value"));
        const char *found;

        for (size_t at = 0; (found = span_find(span_after(text, at), value)); at++) {
            at = (size_t)(found - text.data);
            memset(scratch->data + at, '*', value.len);
        }
    }
    return buffer_span(scratch);
}

void egress_state_free(struct egress_state *state)
{
    json_decref(state->policy);
    json_decref(state->vault);
    json_decref(state->always_rules);
    *state = (struct egress_state){0};
}

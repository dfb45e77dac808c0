/* The handlers of /policy. */
#include "api/opensandbox/routes.h"
#include "policy/compat/opensandbox.h"

static struct result describe(struct egress_request *request, const char *reason, struct error *err)
{
    const json_t *policy = request->egress->state.policy;
    const char *mode = json_array_size(json_field(policy, "egress")) ? "enforcing"
                       : strcmp(json_field_text(policy, "defaultAction"), "allow") == 0
                           ? "allow_all"
                           : "deny_all";

    request->answer = json_pack("{s:s, s:s, s:s, s:s*}", "status", "ok", "mode", mode,
                                "enforcementMode", "dns+nft", "reason", reason);
    return request->answer ? RESULT_OK : error_no_memory(err);
}

static struct result put_in_force(struct egress_request *request, json_t *policy,
                                  const char *reason, struct error *err)
{
    struct egress *egress = request->egress;
    struct egress_state next = egress->state;

    if (!(next.policy = policy))
        return error_no_memory(err);
    if (json_array_size(json_field(policy, "egress")) > egress->settings.rules_max) {
        request->status = HTTP_TOO_LARGE;
        return error_set(err, "a policy has at most %u rules",
                         (unsigned)egress->settings.rules_max);
    }
    TRY(egress_switch(egress, next, err));
    return describe(request, reason, err);
}

struct result policy_get(struct egress_request *request, struct error *err)
{
    TRY(describe(request, NULL, err));
    return json_object_set(request->answer, "policy", request->egress->state.policy) < 0
               ? error_no_memory(err)
               : RESULT_OK;
}

struct result policy_put(struct egress_request *request, struct error *err)
{
    json_auto_t *given = NULL;
    json_auto_t *policy = NULL;

    if (request->body.len)
        TRY(json_body_parse(request->body, &given, err));
    TRY(opensandbox_read_policy(given, &policy, err));
    return put_in_force(request, policy, given ? NULL : "the policy was reset to deny all", err);
}

/* Adds the target to `seen`. False if it was there already, in any case. */
static bool note_target(json_t *seen, const char *target, struct arena *arena)
{
    char *key = arena_string(arena, span_trim(span_of(target)));

    for (char *at = key; at && *at; at++)
        *at = ascii_lower(*at);
    return key && !json_object_get(seen, key) && json_object_set_new(seen, key, json_true()) == 0;
}

/* Puts in force the first of `rules` for each target that is not yet in `seen`. The answer has
 * `reason` if no rule was dropped. */
static struct result put_rules(struct egress_request *request, const json_t *rules, json_t *seen,
                               const char *reason, struct error *err)
{
    json_auto_t *policy =
        json_pack("{s:O, s:[]}", "defaultAction",
                  json_field(request->egress->state.policy, "defaultAction"), "egress");
    json_t *kept = json_field(policy, "egress");
    json_t *rule;
    size_t index;

    json_array_foreach (rules, index, rule)
        if (note_target(seen, json_field_text(rule, "target"), &request->arena))
            request->arena.failed |= json_array_append(kept, rule) < 0;
    if (request->arena.failed)
        return error_no_memory(err);
    return put_in_force(request, policy, json_array_size(kept) == index ? reason : NULL, err);
}

static struct result read_list(const struct egress_request *request, json_t **list,
                               struct error *err)
{
    TRY(json_body_parse(request->body, list, err));
    return json_array_size(*list) ? RESULT_OK
                                  : error_usage(err, "the body must be a list that is not empty");
}

struct result policy_patch(struct egress_request *request, struct error *err)
{
    json_auto_t *seen = json_object();
    json_auto_t *given = NULL;
    json_auto_t *rules = NULL;

    TRY(read_list(request, &given, err));
    TRY(opensandbox_read_rules(given, &rules, err));
    if (!seen || json_array_extend(rules, json_field(request->egress->state.policy, "egress")) < 0)
        return error_no_memory(err);
    return put_rules(request, rules, seen, NULL, err);
}

struct result policy_delete(struct egress_request *request, struct error *err)
{
    json_auto_t *seen = json_object();
    json_auto_t *targets = NULL;

    TRY(read_list(request, &targets, err));
    for (size_t i = 0; i < json_array_size(targets); i++) {
        if (!json_item_text(targets, i))
            return error_usage(err, "the body must be a list of targets, as strings");
        note_target(seen, json_item_text(targets, i), &request->arena);
    }
    return put_rules(request, json_field(request->egress->state.policy, "egress"), seen,
                     "no rule has such a target", err);
}

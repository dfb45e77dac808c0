/* The routes for a sandbox's policy: the keys `network` and `secrets` of its Sandboxfile. The
 * supervisor keeps that file's content, and checks the revision. */
#include "api/daemon/common/call.h"
#include "api/daemon/common/sandboxfile.h"
#include "api/daemon/routes/table.h"

static const char *const policy_keys[] = {"network", "secrets", NULL};

static json_t *parse_sandboxfile(const struct control_policy *policy)
{
    return json_loadb(policy->content.data, policy->content.len, 0, NULL);
}

/* An iterator at the file's only sandbox. */
static void *only_sandbox(const json_t *file)
{
    return json_object_iter(json_field(file, "sandboxes"));
}

static struct result answer_policy(struct daemon_request *request, const union control_reply *reply,
                                   struct error *err)
{
    json_auto_t *file = parse_sandboxfile(&reply->policy);
    const json_t *keys = json_object_iter_value(only_sandbox(file));
    json_t *answer = json_pack("{s:I}", "revision", (json_int_t)reply->policy.revision);

    (void)err;
    TEXTS_FOREACH (key, policy_keys)
        json_object_set(answer, key, json_field(keys, key));
    request_answer(request, HTTP_OK, answer);
    return RESULT_OK;
}

struct result policy_get(struct daemon_request *request, struct error *err)
{
    return call_sandbox(request, &(struct control_request){.kind = CONTROL_GET_POLICY},
                        answer_policy, err);
}

static struct result send_replacement(struct daemon_request *request,
                                      const union control_reply *reply, struct error *err)
{
    const struct control_policy *current = &reply->policy;
    CLEANUP(buffer_free) struct buffer next = {0};
    json_auto_t *file = parse_sandboxfile(current);
    json_t *keys = json_object_iter_value(only_sandbox(file));

    TEXTS_FOREACH (key, policy_keys)
        if (json_field(request->body, key) &&
            json_object_set(keys, key, json_field(request->body, key)) < 0)
            return error_no_memory(err);
    TRY(sandboxfile_write(json_object_iter_key(only_sandbox(file)), keys, &next, err));
    /* The keys that the request omits are taken from `current`, so the caller must name that
     * revision. */
    if (json_integer_value(json_field(request->body, "revision")) != current->revision)
        return error_with_code(err, ERROR_STALE_REVISION, CONTROL_STALE_POLICY, current->revision);

    struct control_request question = {
        .kind = CONTROL_REPLACE_POLICY,
        .policy = {.revision = current->revision, .content = buffer_span(&next)}};

    return call_sandbox(request, &question, answer_policy, err);
}

struct result policy_put(struct daemon_request *request, struct error *err)
{
    TRY(json_shape_check(request->body, "a policy", "i:revision! o:network! a:secrets", err));
    return call_sandbox(request, &(struct control_request){.kind = CONTROL_GET_POLICY},
                        send_replacement, err);
}

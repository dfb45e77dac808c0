/* A sandbox's `network` and `secrets`. Its netd keeps them, and checks the revision. */
#include "api/daemon/request.h"

static const char *const parts[] = {"network", "secrets", NULL};

/* `file` owns the keys that are returned. */
static json_t *keys_in(struct request *request, const json_t *answer, json_t **file)
{
    const char **content = control_unpack_texts(json_field(answer, "content"), request->arena);

    *file = content ? json_loads(content[0], 0, NULL) : NULL;
    return json_object_iter_value(json_object_iter(json_field(*file, "sandboxes")));
}

static struct result answer_policy(struct request *request, json_t *answer, struct error *err)
{
    json_auto_t *file = NULL;
    const json_t *keys = keys_in(request, answer, &file);

    (void)err;
    request_answer(request, HTTP_OK,
                   json_pack("{s:O, s:O*, s:O*}", "revision", json_field(answer, "revision"),
                             parts[0], json_field(keys, parts[0]), parts[1],
                             json_field(keys, parts[1])));
    return RESULT_OK;
}

struct result policy_show(struct request *request, struct error *err)
{
    return call_sandbox(request, json_pack("{s:s}", "command", "policy"), answer_policy, err);
}

static struct result send_next(struct request *request, json_t *current, struct error *err)
{
    CLEANUP(buffer_free) struct buffer next = {0};
    json_auto_t *file = NULL;
    json_t *keys = keys_in(request, current, &file);

    TEXTS_FOREACH (part, parts)
        if (json_field(request->body, part) &&
            json_object_set(keys, part, json_field(request->body, part)) < 0)
            return error_no_memory(err);
    TRY(sandboxfile_write(json_object_iter_key(json_object_iter(json_field(file, "sandboxes"))),
                          keys, &next, err));
    /* The parts that were not given come from `current`, so that must be the caller's revision too.
     */
    if (!json_equal(json_field(current, "revision"), json_field(request->body, "revision")))
        return error_with_code(err, ERROR_STALE_REVISION, STALE_POLICY,
                               (unsigned)json_integer_value(json_field(current, "revision")));
    return call_sandbox(request,
                        json_pack("{s:s, s:O, s:o}", "command", "replace", "revision",
                                  json_field(current, "revision"), "content",
                                  control_pack_texts((const char *[]){buffer_text(&next), NULL})),
                        answer_policy, err);
}

struct result policy_replace(struct request *request, struct error *err)
{
    TRY(json_shape_check(request->body, "a policy", "i:revision! o:network! a:secrets", err));
    return call_sandbox(request, json_pack("{s:s}", "command", "policy"), send_next, err);
}

/* What a running sandbox can be asked. */
#include "base/base64.h"
#include "base/file.h"
#include "supervisor/control.h"
#include "supervisor/modes/run/tasks.h"

static struct result tell_status(struct caller *caller, const json_t *request, struct error *err)
{
    (void)request, (void)err;
    caller_answer(caller, supervisor_status(caller->supervisor));
    return RESULT_OK;
}

static struct result stop(struct caller *caller, const json_t *request, struct error *err)
{
    (void)request;
    if (!caller->supervisor->attachment && !caller->supervisor->sandbox_pid &&
        !caller->supervisor->ending)
        return error_set(err, "the sandbox is still starting; try again");
    caller->awaits_end = true;
    supervisor_stop(caller->supervisor);
    return RESULT_OK;
}

static struct result reload(struct caller *caller, const json_t *request, struct error *err)
{
    const char *warning;

    (void)request;
    TRY(supervisor_reload(caller->supervisor, &warning, err));
    caller->answer = json_pack("{s:s*}", "notice", warning);
    gate_order_policy(caller->supervisor, &caller->order);
    return RESULT_OK;
}

/* Only a tenant's grants make it safe to take a Sandboxfile from the daemon's callers. */
static struct result describe_policy(const struct supervisor *supervisor, json_t **description,
                                     struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    buffer_add(&text, supervisor_spec(supervisor)->current->content);

    json_auto_t *parsed = json_loads(buffer_text(&text), 0, NULL);

    if (!supervisor_spec(supervisor)->launch->request.tenant || !parsed)
        return error_usage(err, "the daemon did not start this sandbox; edit its Sandboxfile, and "
                                "use 'keyweir reload'");
    *description =
        json_pack("{s:i, s:o}", "revision", (int)supervisor_spec(supervisor)->revision, "content",
                  control_pack_texts((const char *[]){buffer_text(&text), NULL}));
    return RESULT_OK;
}

static struct result tell_policy(struct caller *caller, const json_t *request, struct error *err)
{
    (void)request;
    TRY(describe_policy(caller->supervisor, &caller->answer, err));
    caller_answer(caller, MOVE(caller->answer));
    return RESULT_OK;
}

static struct result replace_policy(struct caller *caller, const json_t *request, struct error *err)
{
    struct supervisor *supervisor = caller->supervisor;
    CLEANUP(arena_free) struct arena arena = {0};
    const char **content = control_unpack_texts(json_object_get(request, "content"), &arena);
    json_auto_t *before = NULL;

    TRY(describe_policy(supervisor, &before, err));
    if (!content || json_integer_value(json_object_get(request, "revision")) !=
                        supervisor_spec(supervisor)->revision)
        return error_with_code(err, ERROR_STALE_REVISION, STALE_POLICY,
                               supervisor_spec(supervisor)->revision);
    TRY(supervisor_replace(supervisor, span_of(content[0]), err));
    gate_order_policy(supervisor, &caller->order);
    /* Else a reload would bring the old one back. */
    if (result_failed(file_replace(supervisor_spec(supervisor)->sandbox->file, span_of(content[0]),
                                   0600, err)))
        notice("%s", err->text);
    return describe_policy(supervisor, &caller->answer, err);
}

static struct result set_value(struct caller *caller, const char *name, const char *encoded,
                               struct error *err)
{
    CLEANUP(buffer_free) struct buffer value = {0};

    base64_decode(&value, span_of(encoded));
    return secret_store_set(supervisor_secrets(caller->supervisor), name, buffer_span(&value),
                            &caller->order, err);
}

static struct result change_secret(struct caller *caller, const json_t *request, struct error *err)
{
    struct supervisor *supervisor = caller->supervisor;
    const char *action = json_string_value(json_object_get(request, "command"));
    const char *name = json_string_value(json_object_get(request, "name"));
    struct secret_store *secrets = supervisor_secrets(supervisor);
    bool is_known = name && secret_store_has(secrets, name);

    if (!is_known)
        return error_with_code(err, ERROR_NOT_FOUND,
                               "the sandbox has no such secret; 'keyweir secret ls %s' lists them",
                               supervisor_spec(supervisor)->id);
    if (strcmp(action, "set") == 0)
        return set_value(caller, name, json_string_value(json_object_get(request, "value")), err);
    if (strcmp(action, "renew") == 0)
        return secret_store_renew(secrets, name, &caller->order, err);
    secret_store_revoke(secrets, name, &caller->order);
    return RESULT_OK;
}

struct result command_obey(struct caller *caller, const json_t *request, struct error *err)
{
    static const struct {
        const char *name;
        struct result (*run)(struct caller *caller, const json_t *request, struct error *err);
    } commands[] = {{"status", tell_status},   {"stop", stop},
                    {"reload", reload},        {"set", change_secret},
                    {"revoke", change_secret}, {"renew", change_secret},
                    {"exec", tasks_exec},      {"cp", tasks_copy},
                    {"policy", tell_policy},   {"replace", replace_policy}};
    struct span name = span_of(json_string_value(json_object_get(request, "command")));

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (span_is(name, commands[i].name))
            return commands[i].run(caller, request, err);
    return error_usage(err, "this sandbox's keyweir does not know that command");
}

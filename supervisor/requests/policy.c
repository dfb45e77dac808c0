/* The requests that show or change the policy. */
#include <jansson.h>

#include "base/file.h"
#include "supervisor/requests/handlers.h"

struct result handle_reload(struct supervisor *supervisor, struct control_caller *caller,
                            struct control_request *request, struct error *err)
{
    struct deferred_reply *deferred;
    const char *warning;

    (void)request;
    TRY(defer_reply(supervisor, caller, &deferred, err));
    TRY(supervisor_reload(supervisor, &warning, err));
    if (warning)
        deferred->reply.reloaded.warning = arena_string(caller_arena(caller), span_of(warning));
    netd_send_policy(supervisor_netd(supervisor), &deferred->ack);
    return RESULT_OK;
}

/* Only a tenant's grants make it safe to take a Sandboxfile from the daemon's callers. The daemon
 * writes its Sandboxfiles in JSON, and can read no other. */
static struct result check_started_by_daemon(const struct supervisor *supervisor, struct error *err)
{
    struct span content = supervisor_spec(supervisor)->current->content;
    json_auto_t *parsed = json_loadb(content.data, content.len, 0, NULL);

    if (!supervisor_spec(supervisor)->launch->request.tenant || !parsed)
        return error_usage(err, "the daemon did not start this sandbox; edit its Sandboxfile, and "
                                "use 'keyweir reload'");
    return RESULT_OK;
}

struct result handle_get_policy(struct supervisor *supervisor, struct control_caller *caller,
                                struct control_request *request, struct error *err)
{
    union control_reply reply = {
        .policy = {.revision = supervisor_spec(supervisor)->revision,
                   .content = supervisor_spec(supervisor)->current->content}};

    (void)request;
    TRY(check_started_by_daemon(supervisor, err));
    caller_reply(caller, &reply);
    return RESULT_OK;
}

struct result handle_replace_policy(struct supervisor *supervisor, struct control_caller *caller,
                                    struct control_request *request, struct error *err)
{
    struct span content = arena_copy(caller_arena(caller), request->policy.content);
    struct deferred_reply *deferred;

    TRY(check_started_by_daemon(supervisor, err));
    TRY(defer_reply(supervisor, caller, &deferred, err));
    if (caller_arena(caller)->failed)
        return error_no_memory(err);
    if (request->policy.revision != supervisor_spec(supervisor)->revision)
        return error_with_code(err, ERROR_STALE_REVISION, CONTROL_STALE_POLICY,
                               supervisor_spec(supervisor)->revision);
    if (content.len == 0)
        return error_usage(err, "the request lacks its Sandboxfile");
    TRY(supervisor_replace(supervisor, content, err));
    deferred->reply.policy = (struct control_policy){
        .revision = supervisor_spec(supervisor)->revision, .content = content};
    /* Without this, a reload would bring the old policy back. */
    if (result_failed(file_replace(supervisor_spec(supervisor)->sandbox->file, content, 0600, err)))
        notice("%s", err->text);
    netd_send_policy(supervisor_netd(supervisor), &deferred->ack);
    return RESULT_OK;
}

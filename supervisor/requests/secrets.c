/* The requests that change a secret. */
#include "supervisor/requests/handlers.h"

static struct result begin_change(struct supervisor *supervisor, struct control_caller *caller,
                                  const char *name, struct deferred_reply **deferred,
                                  struct error *err)
{
    if (!name || !secret_store_has(supervisor_secrets(supervisor), name))
        return error_with_code(err, ERROR_NOT_FOUND,
                               "the sandbox has no such secret; 'keyweir secret ls %s' lists them",
                               supervisor_spec(supervisor)->id);
    return defer_reply(supervisor, caller, deferred, err);
}

struct result handle_set_secret(struct supervisor *supervisor, struct control_caller *caller,
                                struct control_request *request, struct error *err)
{
    struct deferred_reply *deferred;

    TRY(begin_change(supervisor, caller, request->secret.name, &deferred, err));
    return secret_store_set(supervisor_secrets(supervisor), request->secret.name,
                            request->secret.value, &deferred->ack, err);
}

struct result handle_revoke_secret(struct supervisor *supervisor, struct control_caller *caller,
                                   struct control_request *request, struct error *err)
{
    struct deferred_reply *deferred;

    TRY(begin_change(supervisor, caller, request->secret.name, &deferred, err));
    secret_store_revoke(supervisor_secrets(supervisor), request->secret.name, &deferred->ack);
    return RESULT_OK;
}

struct result handle_renew_secret(struct supervisor *supervisor, struct control_caller *caller,
                                  struct control_request *request, struct error *err)
{
    struct deferred_reply *deferred;

    TRY(begin_change(supervisor, caller, request->secret.name, &deferred, err));
    return secret_store_renew(supervisor_secrets(supervisor), request->secret.name, &deferred->ack,
                              err);
}

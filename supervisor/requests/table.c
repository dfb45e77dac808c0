/* The table of control requests. */
#include "supervisor/requests/table.h"

#include "supervisor/requests/handlers.h"

static request_handler *const handlers[CONTROL_REQUEST_KIND_COUNT] = {
    [CONTROL_STATUS] = handle_status,
    [CONTROL_STOP] = handle_stop,
    [CONTROL_RELOAD] = handle_reload,
    [CONTROL_GET_POLICY] = handle_get_policy,
    [CONTROL_REPLACE_POLICY] = handle_replace_policy,
    [CONTROL_SET_SECRET] = handle_set_secret,
    [CONTROL_REVOKE_SECRET] = handle_revoke_secret,
    [CONTROL_RENEW_SECRET] = handle_renew_secret,
    [CONTROL_NEW_LOGINS] = handle_new_logins,
    [CONTROL_CONFIRM_LOGIN] = handle_confirm_login,
    [CONTROL_EXEC] = supervisor_exec,
    [CONTROL_EXEC_AS] = supervisor_exec,
    [CONTROL_COPY] = supervisor_copy,
    [CONTROL_LIST_REFUSALS] = handle_list_refusals,
    [CONTROL_ALLOW] = handle_allow,
    [CONTROL_ADD_SECRET] = handle_add_secret,
    [CONTROL_ADD_PORTS] = handle_add_ports,
    [CONTROL_REMOVE_PORTS] = handle_remove_ports,
    [CONTROL_HEALTH] = handle_health,
    [CONTROL_SET_OVERLAY] = handle_set_overlay,
    [CONTROL_ABORT] = handle_abort,
};

struct result supervisor_handle_request(void *context, struct control_caller *caller,
                                        struct control_request *request, struct error *err)
{
    if (!handlers[request->kind])
        return error_usage(err, "a running sandbox does not take this request");
    return handlers[request->kind](context, caller, request, err);
}

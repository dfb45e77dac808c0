/* The requests that only the sandbox's controller may send; see control/controller.h. */
#include "supervisor/controller.h"

#include "supervisor/overlay.h"
#include "supervisor/requests/handlers.h"

/* An overlay needs no approval, so the control socket must not be a way to lay one. */
static struct result check_is_controller(const struct control_caller *caller, struct error *err)
{
    return caller_is_child(caller)
               ? RESULT_OK
               : error_with_code(err, ERROR_NOT_GRANTED,
                                 "only the program that serves the sandbox's API may ask this");
}

struct result handle_set_overlay(struct supervisor *supervisor, struct control_caller *caller,
                                 struct control_request *request, struct error *err)
{
    struct deferred_reply *deferred;

    TRY(check_is_controller(caller, err));
    TRY(defer_reply(supervisor, caller, &deferred, err));
    TRY(overlay_replace(supervisor, &request->overlay, err));
    netd_send_policy(supervisor_netd(supervisor), &deferred->ack);
    return RESULT_OK;
}

struct result handle_abort(struct supervisor *supervisor, struct control_caller *caller,
                           struct control_request *request, struct error *err)
{
    struct error why;

    TRY(check_is_controller(caller, err));
    controller_abort_error(&request->abort, &why);
    supervisor_abort(supervisor, &why);
    caller_reply(caller, NULL);
    return RESULT_OK;
}

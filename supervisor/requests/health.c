/* CONTROL_HEALTH. */
#include "supervisor/requests/handlers.h"

struct result handle_health(struct supervisor *supervisor, struct control_caller *caller,
                            struct control_request *request, struct error *err)
{
    (void)request;
    if (supervisor_state(supervisor) == RUN_STARTING || !netd_has_gate(supervisor_netd(supervisor)))
        return error_with_code(err, ERROR_UNAVAILABLE, "the gate is starting");
    caller_reply(caller, NULL);
    return RESULT_OK;
}

/* CONTROL_STOP. */
#include "supervisor/requests/handlers.h"

struct result handle_stop(struct supervisor *supervisor, struct control_caller *caller,
                          struct control_request *request, struct error *err)
{
    (void)request;
    if (supervisor_state(supervisor) == RUN_STARTING)
        return error_set(err, "the sandbox is still starting; try again");
    caller_reply_at_close(caller);
    supervisor_stop(supervisor);
    return RESULT_OK;
}

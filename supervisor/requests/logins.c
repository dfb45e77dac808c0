/* The requests of `keyweir login confirm`. */
#include "supervisor/logins/logins.h"
#include "supervisor/requests/handlers.h"

struct result handle_new_logins(struct supervisor *supervisor, struct control_caller *caller,
                                struct control_request *request, struct error *err)
{
    union control_reply reply;

    (void)request;
    logins_list_unconfirmed(supervisor_logins(supervisor), &reply.logins, caller_arena(caller));
    if (caller_arena(caller)->failed)
        return error_no_memory(err);
    caller_reply(caller, &reply);
    return RESULT_OK;
}

/* The gate asks before each use of a login, so the reply need not wait for it. */
struct result handle_confirm_login(struct supervisor *supervisor, struct control_caller *caller,
                                   struct control_request *request, struct error *err)
{
    TRY(logins_confirm(supervisor_logins(supervisor), request->login.name, request->login.account,
                       err));
    caller_reply(caller, NULL);
    return RESULT_OK;
}

/* CONTROL_LIST_REFUSALS. */
#include "supervisor/refusals.h"

#include "supervisor/requests/handlers.h"

struct result handle_list_refusals(struct supervisor *supervisor, struct control_caller *caller,
                                   struct control_request *request, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const union control_reply reply = {
        .refusals =
            refusals_list(supervisor_refusals(supervisor), supervisor_spec(supervisor), &arena)};

    (void)request;
    if (arena.failed)
        return error_no_memory(err);
    caller_reply(caller, &reply);
    return RESULT_OK;
}

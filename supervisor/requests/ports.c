/* The requests that change the forwarded ports. */
#include "supervisor/requests/handlers.h"

struct result handle_add_ports(struct supervisor *supervisor, struct control_caller *caller,
                               struct control_request *request, struct error *err)
{
    const char *const *ports = request->ports.entries;
    struct error ignored;

    for (size_t added = 0; added < texts_count(ports); added++) {
        if (!result_failed(ports_add(supervisor, ports[added], err)))
            continue;
        while (added--)
            if (result_failed(ports_remove(supervisor, ports[added], CONNECTIONS_CUT, &ignored)))
                continue;
        return RESULT_FAILED;
    }
    caller_reply(caller, NULL);
    return RESULT_OK;
}

/* As with rm, one entry that is not found does not keep the others from being removed. */
struct result handle_remove_ports(struct supervisor *supervisor, struct control_caller *caller,
                                  struct control_request *request, struct error *err)
{
    struct result outcome = RESULT_OK;

    TEXTS_FOREACH (port, request->ports.entries)
        if (result_failed(ports_remove(supervisor, port, CONNECTIONS_CUT, err)))
            outcome = RESULT_FAILED;
    TRY(outcome);
    caller_reply(caller, NULL);
    return RESULT_OK;
}

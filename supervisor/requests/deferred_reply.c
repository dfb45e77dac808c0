/* Replies that wait for the gate. */
#include "supervisor/requests/handlers.h"

static void on_acknowledged(void *context)
{
    struct deferred_reply *deferred = context;

    /* The change may be neither recorded nor in force. The caller learns that the run ended. */
    if (!run_state_is_aborted(supervisor_state(deferred->supervisor)))
        caller_reply(deferred->caller, &deferred->reply);
}

static void on_caller_gone(void *context)
{
    struct deferred_reply *deferred = context;

    gate_ack_cancel(&deferred->ack);
}

struct result defer_reply(struct supervisor *supervisor, struct control_caller *caller,
                          struct deferred_reply **made, struct error *err)
{
    struct deferred_reply *deferred = arena_alloc(caller_arena(caller), sizeof *deferred);

    if (!deferred)
        return error_no_memory(err);
    deferred->ack = (struct gate_ack){.done = on_acknowledged, .context = deferred};
    deferred->supervisor = supervisor;
    deferred->caller = caller;
    caller_set_hooks(caller, (struct caller_hooks){.on_gone = on_caller_gone, .context = deferred});
    *made = deferred;
    return RESULT_OK;
}

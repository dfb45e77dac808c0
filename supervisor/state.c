/* The table of a run's transitions, and what holds in each state. */
#include "supervisor/state.h"

#include <stddef.h>

struct run_transition {
    enum run_state from;
    enum run_event on;
    enum run_state to;
};

static const struct run_transition transitions[] = {
    {.from = RUN_STARTING, .on = RUN_EVENT_SPAWNED, .to = RUN_RUNNING},
    {.from = RUN_STARTING, .on = RUN_EVENT_ATTACHED, .to = RUN_ATTACHED},
    {.from = RUN_STARTING, .on = RUN_EVENT_FAILURE, .to = RUN_ABORTED},

    {.from = RUN_RUNNING, .on = RUN_EVENT_PAUSE, .to = RUN_PAUSED},
    {.from = RUN_RUNNING, .on = RUN_EVENT_STOP, .to = RUN_STOPPING},
    {.from = RUN_RUNNING, .on = RUN_EVENT_SANDBOX_ENDED, .to = RUN_DRAINING},
    {.from = RUN_RUNNING, .on = RUN_EVENT_FAILURE, .to = RUN_ABORTING},

    /* There is no process to signal or to wait for. */
    {.from = RUN_ATTACHED, .on = RUN_EVENT_STOP, .to = RUN_DRAINING},
    {.from = RUN_ATTACHED, .on = RUN_EVENT_SANDBOX_ENDED, .to = RUN_DRAINING},
    {.from = RUN_ATTACHED, .on = RUN_EVENT_FAILURE, .to = RUN_ABORTED},

    {.from = RUN_PAUSED, .on = RUN_EVENT_RESUME, .to = RUN_RUNNING},
    {.from = RUN_PAUSED, .on = RUN_EVENT_STOP, .to = RUN_STOPPING},
    {.from = RUN_PAUSED, .on = RUN_EVENT_SANDBOX_ENDED, .to = RUN_DRAINING},
    {.from = RUN_PAUSED, .on = RUN_EVENT_FAILURE, .to = RUN_ABORTING},

    {.from = RUN_STOPPING, .on = RUN_EVENT_GRACE_OVER, .to = RUN_KILLING},
    {.from = RUN_STOPPING, .on = RUN_EVENT_SANDBOX_ENDED, .to = RUN_DRAINING},
    {.from = RUN_STOPPING, .on = RUN_EVENT_FAILURE, .to = RUN_ABORTING},

    {.from = RUN_KILLING, .on = RUN_EVENT_SANDBOX_ENDED, .to = RUN_DRAINING},
    {.from = RUN_KILLING, .on = RUN_EVENT_FAILURE, .to = RUN_ABORTING},

    {.from = RUN_DRAINING, .on = RUN_EVENT_FAILURE, .to = RUN_ABORTED},

    {.from = RUN_ABORTING, .on = RUN_EVENT_SANDBOX_ENDED, .to = RUN_ABORT_DRAINING},
};

static const struct {
    bool has_process;
    bool is_over;
    bool is_aborted;
} facts[RUN_STATE_COUNT] = {
    [RUN_RUNNING] = {.has_process = true},
    [RUN_PAUSED] = {.has_process = true},
    [RUN_STOPPING] = {.has_process = true},
    [RUN_KILLING] = {.has_process = true},
    [RUN_DRAINING] = {.is_over = true},
    [RUN_ABORTING] = {.has_process = true, .is_aborted = true},
    [RUN_ABORT_DRAINING] = {.is_over = true, .is_aborted = true},
    [RUN_ABORTED] = {.is_over = true, .is_aborted = true},
};

bool run_state_advance(enum run_state *state, enum run_event event)
{
    for (size_t i = 0; i < COUNT_OF(transitions); i++)
        if (transitions[i].from == *state && transitions[i].on == event) {
            *state = transitions[i].to;
            return true;
        }
    return false;
}

bool run_state_accepts(enum run_state state, enum run_event event)
{
    return run_state_advance(&state, event);
}

bool run_state_has_process(enum run_state state)
{
    return facts[state].has_process;
}

bool run_state_is_over(enum run_state state)
{
    return facts[state].is_over;
}

bool run_state_is_aborted(enum run_state state)
{
    return facts[state].is_aborted;
}

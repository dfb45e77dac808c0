/* The states of a run, and the events that lead from one to the next. lifecycle.c has what the
 * supervisor does on entering each state. */
#pragma once

#include "base/result.h"

enum run_state {
    RUN_STARTING, /* the sandbox does not exist yet */
    RUN_RUNNING,  /* the sandbox is a child process of the supervisor */
    RUN_ATTACHED, /* another runner's sandbox is behind the gate */
    RUN_PAUSED,   /* the sandbox exists, and none of its programs runs */
    RUN_STOPPING, /* the command got SIGTERM, and has a few seconds to end */
    RUN_KILLING,  /* the command got SIGKILL; the sandbox may still be saving its data */
    RUN_DRAINING, /* the sandbox has ended; the gate finishes its uploads and records */

    /* After a failure. Nothing more is let out. */
    RUN_ABORTING,       /* the sandbox's process got SIGKILL */
    RUN_ABORT_DRAINING, /* that process has ended; the gate sends its last records */
    RUN_ABORTED,        /* nothing is waited for */

    RUN_STATE_COUNT
};

enum run_event {
    RUN_EVENT_SPAWNED,  /* the mode has started the sandbox's process */
    RUN_EVENT_ATTACHED, /* the mode has connected another runner's sandbox */
    RUN_EVENT_PAUSE,
    RUN_EVENT_RESUME,
    RUN_EVENT_STOP, /* asked for by a user, or by a time limit */
    RUN_EVENT_GRACE_OVER,
    RUN_EVENT_SANDBOX_ENDED,
    RUN_EVENT_FAILURE,

    RUN_EVENT_COUNT
};

/* Moves `state` on. If the table has no row for the event, returns false and changes nothing. */
MUST_USE bool run_state_advance(enum run_state *state, enum run_event event);
bool run_state_accepts(enum run_state state, enum run_event event);

/* The sandbox's process has been started, and its end has not been handled. */
bool run_state_has_process(enum run_state state);
/* The sandbox has ended, or is no longer served. */
bool run_state_is_over(enum run_state state);
bool run_state_is_aborted(enum run_state state);

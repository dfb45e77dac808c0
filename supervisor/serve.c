/* Starts the sandbox once its gate works, and runs the event loop until the run is over. */
#include <sys/resource.h>

#include "supervisor/controller.h"
#include "supervisor/supervisor_private.h"
#include "supervisor/trim.h"

/* The error is the one that aborted the run. */
static struct result check_not_aborted(const struct supervisor *supervisor, struct error *err)
{
    if (!run_state_is_aborted(supervisor->state))
        return RESULT_OK;
    *err = supervisor->outcome.failure;
    return RESULT_FAILED;
}

/* No command runs behind a gate that has not said that it works. */
static struct result await_gate(struct supervisor *supervisor, struct error *err)
{
    while (!netd_gate_has_worked(supervisor->netd) && supervisor->state == RUN_STARTING)
        event_base_loop(supervisor->loop, EVLOOP_ONCE);
    return check_not_aborted(supervisor, err);
}

static struct result start_with_streams(struct supervisor *supervisor, struct error *err)
{
    const struct launch *launch = supervisor->launch;
    enum console_kind kind = !supervisor->mode->has_guest ? CONSOLE_OF_HOST
                             : launch->detach             ? CONSOLE_DETACHED
                                                          : CONSOLE_OF_GUEST;
    struct console_streams streams;

    TRY(console_open(supervisor->loop, kind, supervisor_leases(supervisor), &supervisor->console,
                     &streams, err));
    TRY(supervisor->mode->start(supervisor->mode_state, &streams, err));
    console_close_sandbox_ends(supervisor->console);
    return RESULT_OK;
}

static struct result start_sandbox(struct supervisor *supervisor, struct error *err)
{
    const struct mode *mode = supervisor->mode;
    struct rlimit files;

    TRY(supervisor_furnish_agent(supervisor, err));
    TRY(lifecycle_start_timers(supervisor, err));
    TRY(controller_await_start(supervisor->controller, supervisor->control, err));
    TRY(mode->is_foreign ? mode->start(supervisor->mode_state, NULL, err)
                         : start_with_streams(supervisor, err));
    lifecycle_advance(supervisor, mode->is_foreign ? RUN_EVENT_ATTACHED : RUN_EVENT_SPAWNED);
    secret_store_wipe_variables(supervisor->secrets);
    trim_memory_soon(supervisor->loop);
    /* For forwarded ports. Only now, so that the sandbox keeps the limit that its user set. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){.rlim_cur = files.rlim_max, .rlim_max = files.rlim_max});
    return check_not_aborted(supervisor, err);
}

/* A process is left if the start failed halfway, or if the loop itself failed. */
static void end_leftover_process(struct supervisor *supervisor)
{
    const struct mode *mode = supervisor->mode;

    if (!child_is_running(&supervisor->process))
        return;
    child_kill(&supervisor->process);
    if (mode->ended)
        mode->ended(supervisor->mode_state, &supervisor->outcome.command_status);
}

static void finish_console(struct supervisor *supervisor)
{
    struct error lost;

    if (supervisor->console &&
        result_failed(
            console_finish(supervisor->console, &supervisor->outcome.command_status, &lost)))
        supervisor_fail(supervisor, &lost);
    console_close(MOVE(supervisor->console));
}

void supervisor_serve(struct supervisor *supervisor)
{
    struct error err;

    if (result_failed(await_gate(supervisor, &err)))
        return;

    struct signal_watch *signals = signal_watch_new(supervisor);

    if (result_failed(signals ? start_sandbox(supervisor, &err) : error_no_memory(&err)))
        supervisor_fail(supervisor, &err);
    else
        event_base_dispatch(supervisor->loop);
    end_leftover_process(supervisor);
    signal_watch_free(signals);
    finish_console(supervisor);
}

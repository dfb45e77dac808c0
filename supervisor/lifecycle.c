/* Moves a run through the states of state.h, and does what entering each of them takes. */
#include <signal.h>

#include "base/text.h"
#include "supervisor/supervisor_private.h"

enum {
    STOP_GRACE_S = 5,
    SAVE_CHECK_S = 1,
    GATE_STOP_TIMEOUT_S = 3
};

static void set_state_timer(struct supervisor *supervisor, time_t seconds)
{
    evtimer_add(supervisor->state_timer, (&(struct timeval){.tv_sec = seconds}));
}

void supervisor_signal_process(struct supervisor *supervisor, int number)
{
    child_signal(&supervisor->process, number);
}

static void kill_process(struct supervisor *supervisor)
{
    supervisor_signal_process(supervisor, SIGKILL);
}

static void kill_unless_saving(struct supervisor *supervisor)
{
    const struct mode *mode = supervisor->mode;

    if (mode->is_saving_data && mode->is_saving_data(supervisor->mode_state))
        set_state_timer(supervisor, SAVE_CHECK_S);
    else
        kill_process(supervisor);
}

static void leave_loop(struct supervisor *supervisor)
{
    event_base_loopbreak(supervisor->loop);
}

static void enter_stopping(struct supervisor *supervisor)
{
    supervisor->mode->signal(supervisor->mode_state, SIGTERM);
    set_state_timer(supervisor, STOP_GRACE_S);
}

static void enter_killing(struct supervisor *supervisor)
{
    supervisor->mode->signal(supervisor->mode_state, SIGKILL);
    kill_unless_saving(supervisor);
}

static void on_gate_stopped(void *context)
{
    leave_loop(context);
}

static void enter_draining(struct supervisor *supervisor)
{
    const struct mode *mode = supervisor->mode;

    ports_close(supervisor);
    if (mode->ended)
        mode->ended(supervisor->mode_state, &supervisor->outcome.command_status);
    if (!netd_has_gate(supervisor->netd)) {
        leave_loop(supervisor);
        return;
    }

    /* The gate waits for origins to take the last uploads only after a success. A foreign sandbox
     * has not ended, and could go on sending. */
    bool waits_for_uploads = run_outcome_status(&supervisor->outcome) == 0 && !mode->is_foreign;

    supervisor->gate_stopped = (struct gate_ack){.done = on_gate_stopped, .context = supervisor};
    netd_stop_gate(supervisor->netd,
                   waits_for_uploads ? GATE_STOP_AFTER_UPLOADS : GATE_STOP_AT_ONCE,
                   &supervisor->gate_stopped);
    netd_await_writes(supervisor->netd);
    set_state_timer(supervisor, GATE_STOP_TIMEOUT_S);
}

bool lifecycle_advance(struct supervisor *supervisor, enum run_event event)
{
    static void (*const on_entry[RUN_STATE_COUNT])(struct supervisor *) = {
        [RUN_STOPPING] = enter_stopping,       [RUN_KILLING] = enter_killing,
        [RUN_DRAINING] = enter_draining,       [RUN_ABORTING] = kill_process,
        [RUN_ABORT_DRAINING] = enter_draining, [RUN_ABORTED] = leave_loop,
    };

    if (!run_state_advance(&supervisor->state, event))
        return false;
    if (on_entry[supervisor->state])
        on_entry[supervisor->state](supervisor);
    return true;
}

static void end_grace(struct supervisor *supervisor)
{
    lifecycle_advance(supervisor, RUN_EVENT_GRACE_OVER);
}

/* The gate's last records pass through netd, so time in which netd was stalled does not count. */
static void give_up_on_gate(struct supervisor *supervisor)
{
    if (netd_await_writes(supervisor->netd))
        set_state_timer(supervisor, GATE_STOP_TIMEOUT_S);
    else
        leave_loop(supervisor);
}

static void on_state_timer(evutil_socket_t fd, short what, void *context)
{
    static void (*const on_timeout[RUN_STATE_COUNT])(struct supervisor *) = {
        [RUN_STOPPING] = end_grace,
        [RUN_KILLING] = kill_unless_saving,
        [RUN_DRAINING] = give_up_on_gate,
        [RUN_ABORT_DRAINING] = leave_loop,
    };
    struct supervisor *supervisor = context;

    (void)fd, (void)what;
    if (on_timeout[supervisor->state])
        on_timeout[supervisor->state](supervisor);
}

void supervisor_extend_gate_stop(struct supervisor *supervisor)
{
    if (run_state_is_over(supervisor->state) && supervisor->gate_drained_s++ < GATE_DRAIN_MAX_S)
        set_state_timer(supervisor, GATE_STOP_TIMEOUT_S);
}

enum run_state supervisor_state(const struct supervisor *supervisor)
{
    return supervisor->state;
}

bool supervisor_has_failed(const struct supervisor *supervisor)
{
    return supervisor->outcome.has_failed;
}

void supervisor_fail(struct supervisor *supervisor, const struct error *why)
{
    run_outcome_fail(&supervisor->outcome, why);
}

void supervisor_lose_data(struct supervisor *supervisor, const struct error *why)
{
    run_outcome_lose_data(&supervisor->outcome, why);
}

void supervisor_abort(struct supervisor *supervisor, const struct error *why)
{
    supervisor_fail(supervisor, why);
    netd_cut_off(supervisor->netd);
    lifecycle_advance(supervisor, RUN_EVENT_FAILURE);
}

void supervisor_stop(struct supervisor *supervisor)
{
    lifecycle_advance(supervisor, RUN_EVENT_STOP);
}

void supervisor_sandbox_ended(struct supervisor *supervisor)
{
    lifecycle_advance(supervisor, RUN_EVENT_SANDBOX_ENDED);
}

static void on_process_ended(int status, void *context)
{
    struct supervisor *supervisor = context;
    const struct mode *mode = supervisor->mode;

    if (mode->restart && mode->restart(supervisor->mode_state))
        return;
    supervisor->outcome.command_status = status;
    supervisor_sandbox_ended(supervisor);
}

struct result supervisor_adopt(struct supervisor *supervisor, struct child *process,
                               struct error *err)
{
    supervisor->process = *process;
    *process = (struct child){0};
    return child_watch(&supervisor->process, supervisor->loop, CHILD_NO_TIME_LIMIT,
                       on_process_ended, supervisor, err);
}

bool supervisor_flush(struct supervisor *supervisor)
{
    struct error err;

    if (result_failed(netd_flush(supervisor->netd, &err)))
        supervisor_abort(supervisor, &err);
    return !run_state_is_aborted(supervisor->state);
}

static void record_limit(struct supervisor *supervisor, enum finding_kind kind,
                         struct reason reason)
{
    netd_record(supervisor_netd(supervisor), &(struct audit_event){.kind = EVENT_FINDING,
                                                                   .reason = reason,
                                                                   .finding = kind,
                                                                   .severity = SEVERITY_MEDIUM});
}

void supervisor_limit_hit(struct supervisor *supervisor, enum finding_kind kind,
                          struct reason reason)
{
    record_limit(supervisor, kind, reason);
    supervisor_notice(supervisor, reason_text(reason).text);
}

void supervisor_time_out(struct supervisor *supervisor, enum finding_kind kind, uint32_t seconds)
{
    struct number_text limit = number_text(seconds);
    struct reason reason = reason_with_two(
        REASON_TIME_LIMIT, kind == FINDING_LIMIT_TIMEOUT ? "timeout" : "idle_timeout", limit.text);
    struct error why;

    if (!run_state_accepts(supervisor->state, RUN_EVENT_STOP))
        return;
    error_with_code(&why, ERROR_TIME_LIMIT, "%s", reason_text(reason).text);
    record_limit(supervisor, kind, reason);
    supervisor_fail(supervisor, &why);
    supervisor_stop(supervisor);
}

static void on_time_limit(evutil_socket_t fd, short what, void *context)
{
    struct supervisor *supervisor = context;

    (void)fd, (void)what;
    supervisor_time_out(supervisor, FINDING_LIMIT_TIMEOUT,
                        supervisor->spec->sandbox->machine.timeout_s);
}

struct result lifecycle_start_timers(struct supervisor *supervisor, struct error *err)
{
    const struct timeval timeout = {.tv_sec = supervisor->spec->sandbox->machine.timeout_s};

    if (!(supervisor->state_timer = evtimer_new(supervisor->loop, on_state_timer, supervisor)))
        return error_no_memory(err);
    if (timeout.tv_sec &&
        (!(supervisor->time_limit = evtimer_new(supervisor->loop, on_time_limit, supervisor)) ||
         evtimer_add(supervisor->time_limit, &timeout) < 0))
        return error_no_memory(err);
    return RESULT_OK;
}

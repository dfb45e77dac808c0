/* From the moment that the sandbox starts until it has ended: signals, its exit, and failures. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "base/spawn.h"
#include "base/text.h"

#include "console/interrupt.h"
#include "supervisor/supervisor.h"

enum {
    STOP_GRACE_S = 5,
    KILL_CHECK_S = 1,
    GATE_STOP_TIMEOUT_S = 3
};

static const int watched_signals[] = {SIGCHLD, SIGWINCH, SIGHUP,  SIGINT,  SIGQUIT,
                                      SIGTERM, SIGUSR1,  SIGUSR2, SIGTSTP, SIGCONT};

static void on_kill_timer(evutil_socket_t fd, short what, void *context)
{
    struct supervisor *supervisor = context;
    const struct mode *mode = supervisor->launch->mode;

    (void)fd, (void)what;
    if (supervisor->sandbox_pid <= 0) {
        event_base_loopbreak(supervisor->loop);
        return;
    }
    if (supervisor->stop_stage++ == 1)
        mode->signal(supervisor, SIGKILL);
    if (mode->needs_time && mode->needs_time(supervisor))
        evtimer_add(supervisor->kill_timer, (&(struct timeval){KILL_CHECK_S, 0}));
    else
        kill(supervisor->sandbox_pid, SIGKILL);
}

void supervisor_blame(struct supervisor *supervisor, const struct error *why)
{
    if (!supervisor->is_cut_short)
        supervisor->why_cut_short = *why;
    supervisor->is_cut_short = true;
}

void supervisor_lose_data(struct supervisor *supervisor, const struct error *why)
{
    if (supervisor->is_cut_short && supervisor->why_cut_short.code == ERROR_TIME_LIMIT)
        supervisor->is_cut_short = false;
    supervisor_blame(supervisor, why);
}

void supervisor_abort(struct supervisor *supervisor, const struct error *why)
{
    if (supervisor->aborted)
        return;
    supervisor->aborted = true;
    supervisor_blame(supervisor, why);
    if (supervisor->sandbox_pid > 0)
        kill(supervisor->sandbox_pid, SIGKILL);
    else
        event_base_loopbreak(supervisor->loop);
}

void supervisor_stop(struct supervisor *supervisor)
{
    if (supervisor->attachment)
        supervisor_end(supervisor, EXIT_SUCCESS);
    if (supervisor->sandbox_pid <= 0 || supervisor->stop_stage)
        return;
    supervisor->stop_stage = 1;
    supervisor->launch->mode->signal(supervisor, SIGTERM);
    evtimer_add(supervisor->kill_timer, (&(struct timeval){STOP_GRACE_S, 0}));
}

static void record_limit(struct supervisor *supervisor, enum finding_kind kind,
                         struct reason reason)
{
    audit_add(supervisor->log, &(struct audit_event){.kind = EVENT_FINDING,
                                                     .reason = reason,
                                                     .finding = kind,
                                                     .severity = SEVERITY_MEDIUM});
}

void supervisor_limit_hit(struct supervisor *supervisor, enum finding_kind kind,
                          struct reason reason)
{
    record_limit(supervisor, kind, reason);
    console_notice(supervisor->console, reason_text(reason).text);
}

void supervisor_time_out(struct supervisor *supervisor, enum finding_kind kind, uint32_t seconds)
{
    struct number_text limit = number_text(seconds);
    struct reason reason = reason_with_two(
        REASON_TIME_LIMIT, kind == FINDING_LIMIT_TIMEOUT ? "timeout" : "idle_timeout", limit.text);
    struct error why;

    if (supervisor->ending || supervisor->stop_stage)
        return;
    error_with_code(&why, ERROR_TIME_LIMIT, "%s", reason_text(reason).text);
    record_limit(supervisor, kind, reason);
    supervisor_blame(supervisor, &why);
    supervisor_stop(supervisor);
}

static void on_time_limit(evutil_socket_t fd, short what, void *context)
{
    struct supervisor *supervisor = context;

    (void)fd, (void)what;
    supervisor_time_out(supervisor, FINDING_LIMIT_TIMEOUT,
                        supervisor->spec->sandbox->machine.timeout_s);
}

bool supervisor_flush(struct supervisor *supervisor)
{
    struct error err;

    if (result_failed(audit_flush(supervisor->log, &err)))
        supervisor_abort(supervisor, &err);
    return !supervisor->aborted;
}

static void on_gate_stopped(void *context)
{
    event_base_loopbreak(((struct supervisor *)context)->loop);
}

void supervisor_end(struct supervisor *supervisor, int exit_status)
{
    static struct order stop;

    if (supervisor->ending)
        return;
    supervisor->sandbox_pid = 0;
    supervisor->exit_status = exit_status;
    supervisor->ending = true;
    if (supervisor->launch->mode->ended)
        supervisor->launch->mode->ended(supervisor);
    if (!supervisor->gate.channel) {
        event_base_loopbreak(supervisor->loop);
        return;
    }

    /* A foreign sandbox has not ended, and could go on sending. */
    bool is_patient = supervisor->exit_status == 0 && !supervisor->is_cut_short &&
                      !supervisor->launch->mode->is_foreign;

    stop = (struct order){on_gate_stopped, supervisor};
    gate_order(supervisor, (struct message){MESSAGE_STOP, .is_patient = is_patient}, &stop);
    evtimer_add(supervisor->kill_timer, (&(struct timeval){GATE_STOP_TIMEOUT_S, 0}));
}

struct result supervisor_handle_draining(struct supervisor *supervisor,
                                         const struct message *message)
{
    (void)message;
    if (supervisor->ending && supervisor->gate.drained_s++ < GATE_DRAIN_MAX_S)
        evtimer_add(supervisor->kill_timer, (&(struct timeval){GATE_STOP_TIMEOUT_S, 0}));
    return RESULT_OK;
}

static void reap_sandbox(struct supervisor *supervisor)
{
    const struct mode *mode = supervisor->launch->mode;
    int status;

    if (supervisor->sandbox_pid <= 0 || waitpid(supervisor->sandbox_pid, &status, WNOHANG) <= 0)
        return;
    supervisor->sandbox_pid = 0;
    if (!mode->replace || !mode->replace(supervisor))
        supervisor_end(supervisor, shell_status(status));
}

/* The rest of the sandbox goes on while this process is stopped, so its `timeout` must wake us. */
static bool set_alarm(struct supervisor *supervisor, timer_t *alarm)
{
    struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct timeval due;
    struct timeval now;

    /* We may have been stopped before in this turn of the loop, so its cached time is old. */
    if (event_base_update_cache_time(supervisor->loop) < 0 ||
        !evtimer_pending(supervisor->time_limit, &due) ||
        event_base_gettimeofday_cached(supervisor->loop, &now) < 0 || !timercmp(&now, &due, <) ||
        timer_create(CLOCK_MONOTONIC, &wake, alarm) < 0)
        return false;

    struct itimerspec left = {.it_value.tv_sec = due.tv_sec - now.tv_sec + 1};

    timer_settime(*alarm, 0, &left, NULL);
    return true;
}

void supervisor_follow_stop(struct supervisor *supervisor)
{
    timer_t alarm;

    if (supervisor->sandbox_pid <= 0 || supervisor->stop_stage || !supervisor_flush(supervisor))
        return;

    bool has_alarm = supervisor->time_limit && set_alarm(supervisor, &alarm);

    if ((supervisor->time_limit && !has_alarm) || console_suspend(supervisor->console))
        supervisor->launch->mode->signal(supervisor, SIGCONT);
    if (has_alarm)
        timer_delete(alarm);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct supervisor *supervisor = context;

    (void)what;
    if (supervisor->launch->mode->is_foreign) {
        if (number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT)
            supervisor_stop(supervisor);
        if (number == SIGTSTP)
            raise(SIGSTOP);
        return;
    }
    if (number == SIGWINCH)
        console_resize(supervisor->console);
    if (number == SIGTSTP)
        console_expect_stop(supervisor->console);
    if (number == SIGCONT)
        console_resume(supervisor->console);
    if (number == SIGCHLD)
        reap_sandbox(supervisor);
    else if (supervisor->sandbox_pid > 0)
        supervisor->launch->mode->signal(supervisor, number);
    else if (supervisor->ending && (number == SIGINT || number == SIGTERM))
        gate_send(supervisor, &(struct message){MESSAGE_STOP}); /* wait no longer for origins */
}

static struct result start_with_streams(struct supervisor *supervisor, struct error *err)
{
    const struct launch *launch = supervisor->launch;
    enum console_kind kind = launch->mode != &mode_run ? CONSOLE_OF_HOST
                             : launch->detach          ? CONSOLE_DETACHED
                                                       : CONSOLE_OF_GUEST;
    struct console_streams streams;

    TRY(console_open(supervisor->loop, kind, supervisor_leases(supervisor), &supervisor->console,
                     &streams, err));
    TRY(launch->mode->start(supervisor, &streams, err));
    console_let_go(supervisor->console);
    return RESULT_OK;
}

static struct result start_sandbox(struct supervisor *supervisor, struct error *err)
{
    const struct launch *launch = supervisor->launch;
    struct timeval time_limit = {supervisor->spec->sandbox->machine.timeout_s, 0};
    struct rlimit files;

    if (time_limit.tv_sec &&
        (!(supervisor->time_limit = evtimer_new(supervisor->loop, on_time_limit, supervisor)) ||
         evtimer_add(supervisor->time_limit, &time_limit) < 0))
        return error_no_memory(err);
    if (launch->attendant.start)
        TRY(launch->attendant.start(launch->attendant.context, err));
    TRY(launch->mode->is_foreign ? launch->mode->start(supervisor, NULL, err)
                                 : start_with_streams(supervisor, err));
    secret_store_wipe_variables(supervisor->secrets);
    malloc_trim(0); /* the start took much that the run does not need */
    /* For dials and UDP flows. Only now, so that the sandbox keeps the limit that its user set. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return RESULT_OK;
}

/* No command runs behind a gate that has not said that it works. */
static struct result await_gate(struct supervisor *supervisor, struct error *err)
{
    while (!supervisor->gate.has_ever_worked && !supervisor->aborted)
        event_base_loop(supervisor->loop, EVLOOP_ONCE);
    if (supervisor->aborted)
        *err = supervisor->why_cut_short;
    return result_from(!supervisor->aborted);
}

struct result supervisor_serve(struct supervisor *supervisor, struct error *err)
{
    struct event *signals[COUNT_OF(watched_signals)] = {0};

    TRY(await_gate(supervisor, err));

    bool is_watching =
        (supervisor->kill_timer = evtimer_new(supervisor->loop, on_kill_timer, supervisor));

    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signals[i] = evsignal_new(supervisor->loop, watched_signals[i], on_signal, supervisor);
        is_watching &= signals[i] && event_add(signals[i], NULL) == 0;
    }
    interrupt_watch();

    struct result started = is_watching ? start_sandbox(supervisor, err) : error_no_memory(err);

    if (!result_failed(started))
        event_base_dispatch(supervisor->loop);
    if (supervisor->sandbox_pid > 0) {
        kill(supervisor->sandbox_pid, SIGKILL);
        spawn_wait(supervisor->sandbox_pid);
        supervisor->sandbox_pid = 0;
        if (result_failed(started))
            supervisor_blame(supervisor, err);
        if (supervisor->launch->mode->ended)
            supervisor->launch->mode->ended(supervisor);
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i])
            event_free(signals[i]);

    struct error lost;

    if (supervisor->console &&
        result_failed(console_finish(supervisor->console, &supervisor->exit_status, &lost)))
        supervisor_blame(supervisor, &lost);
    console_close(MOVE(supervisor->console));
    if (supervisor->is_cut_short)
        *err = supervisor->why_cut_short;
    return supervisor->is_cut_short ? RESULT_FAILED : started;
}

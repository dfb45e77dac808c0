/* From the moment that the sandbox starts until it has ended: signals, its exit, and failures. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "base/spawn.h"

#include "supervisor/console/interrupt.h"
#include "supervisor/environment.h"
#include "supervisor/netd.h"

enum {
    STOP_GRACE_S = 5,
    KILL_CHECK_S = 1,
    GATE_STOP_TIMEOUT_S = 3
};

static const int watched_signals[] = {SIGCHLD, SIGWINCH, SIGHUP,  SIGINT,  SIGQUIT,
                                      SIGTERM, SIGUSR1,  SIGUSR2, SIGTSTP, SIGCONT};

static void on_kill_timer(evutil_socket_t fd, short what, void *context)
{
    struct netd *netd = context;
    const struct link *link = netd->launch->link;

    (void)fd, (void)what;
    if (netd->sandbox_pid <= 0) {
        event_base_loopbreak(netd->loop);
        return;
    }
    if (netd->stop_stage++ == 1)
        link->signal(netd, SIGKILL);
    if (link->needs_time && link->needs_time(netd))
        evtimer_add(netd->kill_timer, (&(struct timeval){KILL_CHECK_S, 0}));
    else
        kill(netd->sandbox_pid, SIGKILL);
}

void netd_blame(struct netd *netd, const struct error *why)
{
    if (!netd->is_cut_short)
        netd->why_cut_short = *why;
    netd->is_cut_short = true;
}

void netd_lose_data(struct netd *netd, const struct error *why)
{
    if (netd->is_cut_short && netd->why_cut_short.status == EXIT_TIME_LIMIT)
        netd->is_cut_short = false;
    netd_blame(netd, why);
}

void netd_abort(struct netd *netd, const struct error *why)
{
    if (netd->aborted)
        return;
    netd->aborted = true;
    netd_blame(netd, why);
    if (netd->sandbox_pid > 0)
        kill(netd->sandbox_pid, SIGKILL);
    else
        event_base_loopbreak(netd->loop);
}

void netd_stop(struct netd *netd)
{
    if (netd->attachment)
        netd_end(netd, EXIT_SUCCESS);
    if (netd->sandbox_pid <= 0 || netd->stop_stage)
        return;
    netd->stop_stage = 1;
    netd->launch->link->signal(netd, SIGTERM);
    evtimer_add(netd->kill_timer, (&(struct timeval){STOP_GRACE_S, 0}));
}

static void record_limit(struct netd *netd, const char *key, const char *text)
{
    char kind[32];

    snprintf(kind, sizeof kind, "limit_%s", key);
    audit_add(netd->log, &(struct audit_event){EVENT_FINDING, .reason = text, .finding = kind,
                                               .severity = "medium"});
}

void netd_limit_hit(struct netd *netd, const char *key, const char *text)
{
    record_limit(netd, key, text);
    console_notice(netd->console, text);
}

void netd_time_out(struct netd *netd, const char *key, uint32_t seconds)
{
    struct error why;

    if (netd->ending || netd->stop_stage)
        return;
    error_set(&why, "the sandbox was stopped by its '%s' of %u s; raise that to give it longer",
              key, seconds);
    why.status = EXIT_TIME_LIMIT;
    record_limit(netd, key, why.text);
    netd_blame(netd, &why);
    netd_stop(netd);
}

static void on_time_limit(evutil_socket_t fd, short what, void *context)
{
    struct netd *netd = context;

    (void)fd, (void)what;
    netd_time_out(netd, "timeout", netd->first.machine.timeout_s);
}

bool netd_flush(struct netd *netd)
{
    struct error err;

    if (result_failed(audit_flush(netd->log, &err)))
        netd_abort(netd, &err);
    return !netd->aborted;
}

static void on_gate_stopped(void *context)
{
    event_base_loopbreak(((struct netd *)context)->loop);
}

void netd_end(struct netd *netd, int exit_status)
{
    static struct order stop;

    if (netd->ending)
        return;
    netd->sandbox_pid = 0;
    netd->exit_status = exit_status;
    netd->ending = true;
    if (netd->launch->link->ended)
        netd->launch->link->ended(netd);
    if (!netd->gate.channel) {
        event_base_loopbreak(netd->loop);
        return;
    }

    /* A foreign sandbox has not ended, and could go on sending. */
    bool is_patient =
        netd->exit_status == 0 && !netd->is_cut_short && !netd->launch->link->is_foreign;

    stop = (struct order){on_gate_stopped, netd};
    gate_order(netd, (struct message){MESSAGE_STOP, .is_patient = is_patient}, &stop);
    evtimer_add(netd->kill_timer, (&(struct timeval){GATE_STOP_TIMEOUT_S, 0}));
}

struct result netd_handle_draining(struct netd *netd, const struct message *message)
{
    (void)message;
    if (netd->ending && netd->gate.drained_s++ < GATE_DRAIN_MAX_S)
        evtimer_add(netd->kill_timer, (&(struct timeval){GATE_STOP_TIMEOUT_S, 0}));
    return RESULT_OK;
}

static void reap_sandbox(struct netd *netd)
{
    const struct link *link = netd->launch->link;
    int status;

    if (netd->sandbox_pid <= 0 || waitpid(netd->sandbox_pid, &status, WNOHANG) <= 0)
        return;
    netd->sandbox_pid = 0;
    if (!link->replace || !link->replace(netd))
        netd_end(netd, shell_status(status));
}

/* The rest of the sandbox goes on while this process is stopped, so its `timeout` must wake us. */
static bool set_alarm(struct netd *netd, timer_t *alarm)
{
    struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct timeval due;
    struct timeval now;

    /* We may have been stopped before in this turn of the loop, so its cached time is old. */
    if (event_base_update_cache_time(netd->loop) < 0 || !evtimer_pending(netd->time_limit, &due) ||
        event_base_gettimeofday_cached(netd->loop, &now) < 0 || !timercmp(&now, &due, <) ||
        timer_create(CLOCK_MONOTONIC, &wake, alarm) < 0)
        return false;

    struct itimerspec left = {.it_value.tv_sec = due.tv_sec - now.tv_sec + 1};

    timer_settime(*alarm, 0, &left, NULL);
    return true;
}

void netd_follow_stop(struct netd *netd)
{
    timer_t alarm;

    if (netd->sandbox_pid <= 0 || netd->stop_stage || !netd_flush(netd))
        return;

    bool has_alarm = netd->time_limit && set_alarm(netd, &alarm);

    if ((netd->time_limit && !has_alarm) || console_suspend(netd->console))
        netd->launch->link->signal(netd, SIGCONT);
    if (has_alarm)
        timer_delete(alarm);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct netd *netd = context;

    (void)what;
    if (netd->launch->link->is_foreign) {
        if (number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT)
            netd_stop(netd);
        if (number == SIGTSTP)
            raise(SIGSTOP);
        return;
    }
    if (number == SIGWINCH)
        console_resize(netd->console);
    if (number == SIGTSTP)
        console_expect_stop(netd->console);
    if (number == SIGCONT)
        console_resume(netd->console);
    if (number == SIGCHLD)
        reap_sandbox(netd);
    else if (netd->sandbox_pid > 0)
        netd->launch->link->signal(netd, number);
    else if (netd->ending && (number == SIGINT || number == SIGTERM))
        gate_send(netd, &(struct message){MESSAGE_STOP}); /* wait no longer for origins */
}

static struct result start_with_streams(struct netd *netd, struct error *err)
{
    const struct launch *launch = netd->launch;
    enum console_kind kind = launch->link != &link_vm ? CONSOLE_OF_HOST
                             : launch->detach         ? CONSOLE_DETACHED
                                                      : CONSOLE_OF_GUEST;
    struct console_streams streams;

    TRY(console_open(netd->loop, kind, &netd->leases, &netd->console, &streams, err));
    TRY(launch->link->start(netd, &streams, err));
    console_let_go(netd->console);
    return RESULT_OK;
}

static struct result start_sandbox(struct netd *netd, struct error *err)
{
    const struct launch *launch = netd->launch;
    struct timeval time_limit = {netd->first.machine.timeout_s, 0};
    struct rlimit files;

    if (time_limit.tv_sec && (!(netd->time_limit = evtimer_new(netd->loop, on_time_limit, netd)) ||
                              evtimer_add(netd->time_limit, &time_limit) < 0))
        return error_no_memory(err);
    if (launch->attendant.start)
        TRY(launch->attendant.start(launch->attendant.context, err));
    TRY(launch->link->is_foreign ? launch->link->start(netd, NULL, err)
                                 : start_with_streams(netd, err));
    environment_forget_secrets(netd);
    malloc_trim(0); /* the start took much that the run does not need */
    /* For dials and UDP flows. Only now, so that the sandbox keeps the limit that its user set. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return RESULT_OK;
}

/* No command runs behind a gate that has not said that it works. */
static struct result await_gate(struct netd *netd, struct error *err)
{
    while (!netd->gate.has_ever_worked && !netd->aborted)
        event_base_loop(netd->loop, EVLOOP_ONCE);
    if (netd->aborted)
        *err = netd->why_cut_short;
    return result_from(!netd->aborted);
}

struct result netd_serve(struct netd *netd, struct error *err)
{
    struct event *signals[COUNT_OF(watched_signals)] = {0};

    TRY(await_gate(netd, err));

    bool is_watching = (netd->kill_timer = evtimer_new(netd->loop, on_kill_timer, netd));

    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signals[i] = evsignal_new(netd->loop, watched_signals[i], on_signal, netd);
        is_watching &= signals[i] && event_add(signals[i], NULL) == 0;
    }
    interrupt_watch();

    struct result started = is_watching ? start_sandbox(netd, err) : error_no_memory(err);

    if (!result_failed(started))
        event_base_dispatch(netd->loop);
    if (netd->sandbox_pid > 0) {
        kill(netd->sandbox_pid, SIGKILL);
        spawn_wait(netd->sandbox_pid);
        netd->sandbox_pid = 0;
        if (result_failed(started))
            netd_blame(netd, err);
        if (netd->launch->link->ended)
            netd->launch->link->ended(netd);
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i])
            event_free(signals[i]);

    struct error lost;

    if (netd->console && result_failed(console_finish(netd->console, &netd->exit_status, &lost)))
        netd_blame(netd, &lost);
    console_close(MOVE(netd->console));
    if (netd->is_cut_short)
        *err = netd->why_cut_short;
    return netd->is_cut_short ? RESULT_FAILED : started;
}

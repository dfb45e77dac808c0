/* The signals that the supervisor gets while its sandbox runs, and a shell's job control. */
#include <signal.h>
#include <time.h>

#include "console/interrupt.h"
#include "supervisor/supervisor_private.h"

static const int watched[] = {SIGWINCH, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                              SIGUSR1,  SIGUSR2, SIGTSTP, SIGCONT};

struct signal_watch {
    struct event *events[COUNT_OF(watched)];
};

/* The sandbox's other programs go on while this process is stopped, so a timer must wake it for the
 * sandbox's `timeout`. Returns false if that time has passed, or if there is no timer to be had. */
static bool set_alarm(struct supervisor *supervisor, timer_t *alarm)
{
    struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct timeval due;
    struct timeval now;

    /* The loop's cached time is old if this process was already stopped once in this turn. */
    if (event_base_update_cache_time(supervisor->loop) < 0 ||
        !evtimer_pending(supervisor->time_limit, &due) ||
        event_base_gettimeofday_cached(supervisor->loop, &now) < 0 || !timercmp(&now, &due, <) ||
        timer_create(CLOCK_MONOTONIC, &wake, alarm) < 0)
        return false;

    struct itimerspec left = {.it_value.tv_sec = due.tv_sec - now.tv_sec + 1};

    timer_settime(*alarm, 0, &left, NULL);
    return true;
}

static void on_suspend_retry(evutil_socket_t fd, short what, void *context)
{
    struct supervisor *supervisor = context;

    (void)fd, (void)what;
    supervisor->is_suspend_due = false;
    supervisor_suspend(supervisor);
}

/* A command that stops itself could otherwise keep a login's lock from all other sandboxes. */
static void suspend_after_refresh(struct supervisor *supervisor)
{
    const struct timeval delay = {.tv_usec = 50 * 1000};

    if (!supervisor->is_suspend_due)
        supervisor->is_suspend_due = event_base_once(supervisor->loop, -1, EV_TIMEOUT,
                                                     on_suspend_retry, supervisor, &delay) == 0;
}

/* This is not RUN_PAUSED: only the command is stopped, and the rest of the sandbox goes on. */
void supervisor_suspend(struct supervisor *supervisor)
{
    timer_t alarm;

    if (supervisor->state != RUN_RUNNING || !child_is_running(&supervisor->process))
        return;
    if (logins_are_refreshing(supervisor->logins)) {
        suspend_after_refresh(supervisor);
        return;
    }

    bool has_alarm = supervisor->time_limit && set_alarm(supervisor, &alarm);

    if ((supervisor->time_limit && !has_alarm) || console_suspend(supervisor->console))
        supervisor->mode->signal(supervisor->mode_state, SIGCONT);
    if (has_alarm)
        timer_delete(alarm);
}

/* Another runner's sandbox has no command here, so the signal is for keyweir itself. */
static void on_signal_without_command(evutil_socket_t number, short what, void *context)
{
    (void)what;
    if (number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT)
        supervisor_stop(context);
    if (number == SIGTSTP)
        raise(SIGSTOP);
}

static void on_signal_for_command(evutil_socket_t number, short what, void *context)
{
    struct supervisor *supervisor = context;

    (void)what;
    if (number == SIGWINCH)
        console_resize(supervisor->console);
    if (number == SIGTSTP)
        console_expect_stop(supervisor->console);
    if (number == SIGCONT)
        console_resume(supervisor->console);
    if (run_state_has_process(supervisor->state))
        supervisor->mode->signal(supervisor->mode_state, number);
    else if (number == SIGINT || number == SIGTERM) /* the gate is to wait no longer for origins */
        netd_stop_gate(supervisor->netd, GATE_STOP_AT_ONCE, NULL);
}

struct signal_watch *signal_watch_new(struct supervisor *supervisor)
{
    event_callback_fn handler =
        supervisor->mode->is_foreign ? on_signal_without_command : on_signal_for_command;
    struct signal_watch *watch = calloc(1, sizeof *watch);

    if (!watch)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(watched); i++) {
        watch->events[i] = evsignal_new(supervisor->loop, watched[i], handler, supervisor);
        if (!watch->events[i] || event_add(watch->events[i], NULL) < 0) {
            signal_watch_free(watch);
            return NULL;
        }
    }
    interrupt_watch();
    return watch;
}

void signal_watch_free(struct signal_watch *watch)
{
    for (size_t i = 0; watch && i < COUNT_OF(watched); i++)
        if (watch->events[i])
            event_free(watch->events[i]);
    free(watch);
}

/* Remembers where SIGINT and SIGQUIT came from, and raises them again at the exit. */
#include "console/interrupt.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"

/* These are indexed by the signal's number. */
static void (*loop_handlers[NSIG])(int);
static volatile sig_atomic_t came_from_terminal[NSIG];
static bool was_typed[NSIG];

static bool has_command_died;

static void on_signal(int number, siginfo_t *origin, void *context)
{
    (void)context;
    if (origin->si_code == SI_KERNEL)
        came_from_terminal[number] = true;
    loop_handlers[number](number);
}

static void watch(int number)
{
    struct sigaction action;

    if (sigaction(number, NULL, &action) < 0 || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN)
        return;
    loop_handlers[number] = action.sa_handler;
    action.sa_sigaction = on_signal;
    action.sa_flags |= SA_SIGINFO;
    sigaction(number, &action, NULL);
}

void interrupt_watch(void)
{
    watch(SIGINT);
    watch(SIGQUIT);
}

void interrupt_note_key(int number)
{
    was_typed[number] = true;
}

void interrupt_note_death(void)
{
    has_command_died = true;
}

void interrupt_pass_on(int status)
{
    int number = status - EXIT_SIGNAL_BASE;

    if (!has_command_died || (number != SIGINT && number != SIGQUIT))
        return;

    /* The job is signalled only for a key that the user typed, so a sandbox cannot cause that. */
    bool signals_job = was_typed[number] && tcgetpgrp(STDIN_FILENO) == getpgrp();

    if (!signals_job && !came_from_terminal[number])
        return;
    /* SIGQUIT would write a core file, and this process has held secrets. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0)
        return;
    signal(number, SIG_DFL);
    kill(signals_job ? 0 : getpid(), number);
}

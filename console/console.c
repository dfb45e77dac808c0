/* Connects a command's standard streams to keyweir's own, and takes part in job control. */
#include "console/console.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/streams.h"
#include "base/terminal.h"
#include "console/notices.h"
#include "console/pump.h"
#include "console/user_terminal.h"

struct console_output {
    struct pump *pump;
    int fd; /* of keyweir's own; where the pump writes */
};

struct console {
    struct event_base *loop;
    enum console_kind kind;
    const struct leases *leases;
    struct user_terminal *terminal; /* NULL if the command gets no terminal */
    /* At most the pseudo-terminal's, standard output and standard error. */
    struct console_output outputs[3];
    size_t output_count;
    int sandbox_ends[3];
    int idle_input; /* never written; keeps a detached command's input from ending; or -1 */
    bool expects_stop;
    bool has_direct_output; /* that passes through no pump */
    struct notices *notices;
    bool is_guest_raw; /* the terminal that a guest has made */
};

static bool is_same_file(int a, int b)
{
    struct stat first;
    struct stat second;

    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static struct result add_output(struct console *console, struct pump_setup setup, struct error *err)
{
    setup.leases = console->leases;
    setup.is_capped = console->kind == CONSOLE_DETACHED;
    if (is_same_file(setup.to, STDERR_FILENO)) {
        setup.before_write = notices_before_output;
        setup.after_write = notices_after_output;
        setup.context = console->notices;
    }

    struct pump *pump = pump_new(console->loop, &setup);

    if (!pump)
        return error_no_memory(err);
    console->outputs[console->output_count++] =
        (struct console_output){.pump = pump, .fd = setup.to};
    return RESULT_OK;
}

static int find_screen(void)
{
    if (isatty(STDOUT_FILENO))
        return STDOUT_FILENO;
    return isatty(STDERR_FILENO) ? STDERR_FILENO : STDIN_FILENO;
}

static struct result open_terminal(struct console *console, struct error *err)
{
    enum key_target target = console->kind == CONSOLE_OF_HOST ? KEYS_TO_PTY : KEYS_TO_PIPE;

    TRY(user_terminal_open(console->loop, target, &console->terminal,
                           &console->sandbox_ends[STDIN_FILENO], err));
    if (target == KEYS_TO_PIPE)
        return RESULT_OK;

    struct pump_setup screen = {
        .from = user_terminal_pty(console->terminal), .to = find_screen(), .is_interactive = true};

    return add_output(console, screen, err);
}

static struct result open_input(struct console *console, struct console_streams *streams,
                                struct error *err)
{
    int *sandbox_end = &console->sandbox_ends[STDIN_FILENO];

    if (console->kind == CONSOLE_DETACHED)
        TRY(pipe_open(sandbox_end, &console->idle_input, err));
    else if (user_terminal_is_ours())
        TRY(open_terminal(console, err));
    else if (isatty(STDIN_FILENO)) /* keyweir is a background job */
        *sandbox_end = open("/dev/null", O_RDONLY | O_CLOEXEC);
    streams->fds[STDIN_FILENO] = *sandbox_end >= 0 ? *sandbox_end : STDIN_FILENO;
    streams->layout.is_terminal[STDIN_FILENO] = console->terminal != NULL;
    ioctl(STDIN_FILENO, TIOCGWINSZ, &streams->layout.size);
    return RESULT_OK;
}

static bool has_secrets_to_mask(const struct console *console)
{
    return console->leases->first != NULL;
}

static struct result open_output(struct console *console, int fd, struct console_streams *streams,
                                 struct error *err)
{
    bool is_on_host = console->kind == CONSOLE_OF_HOST;
    bool is_terminal = streams->layout.is_terminal[fd] = console->terminal && isatty(fd);
    struct pump_setup setup = {.to = fd, .owns_source = true, .is_interactive = is_terminal};

    if (is_on_host && is_terminal) {
        streams->fds[fd] = streams->fds[STDIN_FILENO]; /* the pseudo-terminal */
    } else if (is_on_host && !has_secrets_to_mask(console)) {
        streams->fds[fd] = fd;
        console->has_direct_output = true;
    } else if (fd == STDERR_FILENO && is_same_file(STDOUT_FILENO, fd)) {
        streams->fds[fd] = streams->fds[STDOUT_FILENO]; /* one pipe keeps the two in order */
        streams->layout.merges_errors = true;
    } else {
        TRY(pipe_open(&setup.from, &console->sandbox_ends[fd], err));
        streams->fds[fd] = console->sandbox_ends[fd];
        if (is_on_host)
            fcntl(streams->fds[fd], F_SETFL, 0); /* programs expect their output to block */
        return add_output(console, setup, err);
    }
    return RESULT_OK;
}

static bool is_raw(const struct console *console)
{
    return console->terminal && user_terminal_is_raw(console->terminal);
}

/* Unless keyweir has taken the user's terminal, its mode is that of another program, such as a
 * pager, or a wrapped command that opened it by itself. */
static bool is_program_raw(void *context)
{
    const struct console *console = context;

    if (!is_raw(console))
        return terminal_is_raw(STDERR_FILENO);
    return console->kind == CONSOLE_OF_HOST ? terminal_is_raw(user_terminal_pty(console->terminal))
                                            : console->is_guest_raw;
}

struct result console_open(struct event_base *loop, enum console_kind kind,
                           const struct leases *leases, struct console **out,
                           struct console_streams *streams, struct error *err)
{
    struct console *console = *out = malloc(sizeof *console);

    if (!console)
        return error_no_memory(err);
    *console = (struct console){.loop = loop,
                                .kind = kind,
                                .leases = leases,
                                .sandbox_ends = {-1, -1, -1},
                                .idle_input = -1};
    console->notices = notices_new(
        &(struct notices_setup){.loop = loop, .is_raw = is_program_raw, .context = console});
    if (!console->notices)
        return error_no_memory(err);
    memset(streams, 0, sizeof *streams); /* the layout's padding is sent to a guest too */
    TRY(open_input(console, streams, err));
    TRY(open_output(console, STDOUT_FILENO, streams, err));
    return open_output(console, STDERR_FILENO, streams, err);
}

void console_close_sandbox_ends(struct console *console)
{
    for (size_t i = 0; i < COUNT_OF(console->sandbox_ends); i++)
        fd_close(&console->sandbox_ends[i]);
}

bool console_has_direct_output(const struct console *console)
{
    return console && console->has_direct_output;
}

void console_resize(const struct console *console)
{
    if (console->terminal)
        user_terminal_copy_size(console->terminal);
}

void console_notice(const struct console *console, const char *text)
{
    if (console && console->notices)
        notices_add(console->notices, text, false);
    else
        notice_print(text);
}

void console_passing_notice(const struct console *console, const char *text)
{
    if (console && console->notices)
        notices_add(console->notices, text, true);
    else
        notice_print(text);
}

void console_note_raw_mode(struct console *console, bool is_command_raw)
{
    console->is_guest_raw = is_command_raw;
    notices_retry(console->notices);
}

void console_relay_keys(const struct console *console)
{
    if (console->terminal)
        user_terminal_relay_keys(console->terminal);
}

void console_watch_interrupts(const struct console *console, interrupt_key_hook *hook,
                              void *context)
{
    if (console->terminal)
        user_terminal_watch_interrupts(console->terminal, hook, context);
}

void console_expect_stop(struct console *console)
{
    console->expects_stop = true;
}

/* Sends SIGTSTP to `target`, as kill() reads it, and returns once this process is continued. If no
 * shell could continue it, the kernel discards the signal. */
static void stop_job(pid_t target)
{
    struct sigaction handler;
    sigset_t continuing;
    sigset_t before;

    /* The caller continues the command, so keyweir's SIGCONT handler must not do that again. */
    sigemptyset(&continuing);
    sigaddset(&continuing, SIGCONT);
    sigprocmask(SIG_BLOCK, &continuing, &before);
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &handler);
    kill(target, SIGTSTP);
    sigaction(SIGTSTP, &handler, NULL);
    sigtimedwait(&continuing, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static bool is_shell_job(void)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    return terminal >= 0 && getpgrp() == getpid();
}

bool console_suspend(struct console *console)
{
    /* In raw mode, Ctrl-Z signals no other process of the job. The shell waits for all of them to
     * stop, so keyweir stops its whole process group. */
    bool stops_group = is_raw(console) && tcgetpgrp(STDIN_FILENO) == getpgrp();

    if (!console->terminal && !console->expects_stop && !is_shell_job())
        return false;
    console->expects_stop = false;
    for (size_t i = 0; i < console->output_count; i++)
        pump_flush(console->outputs[i].pump);
    notices_restore_title(console->notices);
    if (console->terminal)
        user_terminal_restore(console->terminal);
    stop_job(stops_group ? 0 : getpid());
    console_resume(console);
    return true;
}

void console_resume(struct console *console)
{
    if (console->terminal)
        user_terminal_resume(console->terminal);
}

void console_want_keys(struct console *console)
{
    if (console->terminal)
        user_terminal_want_keys(console->terminal);
}

static bool is_file(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

/* A file system such as NFS reports a failed write only when a descriptor is closed. */
static int failure_at_close(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    return copy >= 0 && close(copy) < 0 ? errno : 0;
}

/* The reader has closed its end, or the terminal has hung up. */
static bool has_reader_left(const struct console *console, int fd, int cause)
{
    return cause == EPIPE || cause == ECONNRESET ||
           (cause == EIO && console->terminal && !is_file(fd));
}

struct result console_finish(struct console *console, int *status, struct error *err)
{
    struct result outcome = RESULT_OK;

    console_close_sandbox_ends(console);
    for (size_t i = 0; i < console->output_count; i++) {
        const struct console_output *output = &console->outputs[i];

        pump_drain(output->pump);

        int cause = pump_failure(output->pump);

        cause = cause ? cause : failure_at_close(output->fd);
        if (has_reader_left(console, output->fd, cause))
            *status = *status ? *status : EXIT_SIGNAL_BASE + SIGPIPE;
        else if (cause)
            outcome = error_set(err, "some of the command's standard %s is lost: %s",
                                output->fd == STDERR_FILENO ? "error" : "output", strerror(cause));
    }
    return outcome;
}

void console_close(struct console *console)
{
    if (!console)
        return;
    console_close_sandbox_ends(console);
    for (size_t i = 0; i < console->output_count; i++)
        pump_free(console->outputs[i].pump);
    user_terminal_close(console->terminal);
    notices_finish(console->notices);
    fd_close(&console->idle_input);
    free(console);
}

#include "console/console.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/streams.h"
#include "base/terminal.h"
#include "base/text.h"
#include "console/interrupt.h"
#include "console/pump.h"

enum {
    TERMINAL_CHECK_US = 50 * 1000,
    TYPED_LINES_MAX = 4096, /* bytes; what a terminal holds */
};

struct console {
    struct event_base *loop;
    enum console_kind kind;
    const struct leases *leases;
    struct pump *input;
    struct pump *outputs[3];
    int output_fds[3];
    size_t output_count;
    int sandbox_ends[3];
    int own_end; /* the master of the sandbox's terminal, or what keeps its input open; or -1 */
    bool has_terminal;
    bool is_raw; /* not while we are a job in the background */
    bool expects_stop;
    /* A pager further down the pipeline may use the terminal too. If both of us saved and restored
     * its modes, one would put back the other's. So we leave it alone until the command needs it.
     */
    bool shares_terminal;
    bool needs_terminal;
    int input_fd; /* where `input` writes */
    struct termios saved;
    struct termios raw;
    struct event *terminal_check;
};

static struct result add_output(struct console *console, struct pump_setup setup, struct error *err)
{
    setup.leases = console->leases;
    setup.is_capped = console->kind == CONSOLE_DETACHED;
    console->output_fds[console->output_count] = setup.to;
    console->outputs[console->output_count] = pump_new(console->loop, &setup);
    if (!console->outputs[console->output_count])
        return error_no_memory(err);
    console->output_count++;
    return RESULT_OK;
}

static int find_screen(void)
{
    return isatty(STDOUT_FILENO)   ? STDOUT_FILENO
           : isatty(STDERR_FILENO) ? STDERR_FILENO
                                   : STDIN_FILENO;
}

/* A job in the background would be stopped for touching the terminal. */
static bool is_in_foreground(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return isatty(STDIN_FILENO) && (foreground <= 0 || foreground == getpgrp());
}

static void take_terminal(struct console *console)
{
    struct termios raw = console->saved;

    cfmakeraw(&raw);
    /* What comes after us in a pipeline still expects a line feed to start a line. */
    if (!isatty(STDOUT_FILENO))
        raw.c_oflag = console->saved.c_oflag;
    console->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0 &&
                      tcgetattr(STDIN_FILENO, &console->raw) == 0;
    console_resize(console);
}

/* One that began before us and has ended. What we saved are its modes, not the shell's. */
static bool pager_restored_modes(const struct console *console)
{
    struct termios now;

    return console->shares_terminal && tcgetattr(STDIN_FILENO, &now) == 0 &&
           now.c_lflag != console->raw.c_lflag;
}

static void give_terminal_back(struct console *console)
{
    if (console->is_raw && is_in_foreground() && !pager_restored_modes(console))
        tcsetattr(STDIN_FILENO, TCSADRAIN, &console->saved);
    console->is_raw = false;
}

/* Only while the terminal reads whole lines: single keys are a pager's. */
static bool has_typed_line(void)
{
    struct termios now;

    return tcgetattr(STDIN_FILENO, &now) == 0 && now.c_lflag & ICANON &&
           poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
}

/* Before the terminal is raw, which would turn a waiting Ctrl-D into a NUL. */
static bool pass_typed_lines(const struct console *console)
{
    char lines[TYPED_LINES_MAX];
    size_t used = 0;

    while (used < sizeof lines && has_typed_line()) {
        ssize_t len = read(STDIN_FILENO, lines + used, sizeof lines - used);

        if (len < 0)
            break;
        used += (size_t)len;
        if (len == 0)
            lines[used++] = (char)(console->own_end >= 0 ? console->saved.c_cc[VEOF] : CEOF);
    }
    return used && write(console->input_fd, lines, used) > 0;
}

static bool should_take_terminal(struct console *console)
{
    if (!is_in_foreground())
        return false;
    if (!console->shares_terminal || console->is_raw)
        return true;
    if (!console->needs_terminal)
        console->needs_terminal = pass_typed_lines(console) ||
                                  (console->own_end >= 0 && terminal_wants_keys(console->own_end));
    return console->needs_terminal && tcgetattr(STDIN_FILENO, &console->saved) == 0;
}

/* A shell's `fg` sends no signal to a job that is running, and a change of modes sends none. */
static void on_terminal_check(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    console_resume(context);
}

static bool is_pipe(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

static void on_typed(void *context, struct span keys)
{
    const struct console *console = context;
    bool is_here = console->kind == CONSOLE_OF_HOST; /* a guest's terminal has the usual keys */

    if (memchr(keys.data, is_here ? console->saved.c_cc[VINTR] : CINTR, keys.len))
        interrupt_note_key(SIGINT);
    if (memchr(keys.data, is_here ? console->saved.c_cc[VQUIT] : CQUIT, keys.len))
        interrupt_note_key(SIGQUIT);
}

static struct result open_terminal(struct console *console, struct error *err)
{
    int *sandbox_end = &console->sandbox_ends[STDIN_FILENO];
    struct pump_setup input = {STDIN_FILENO, .owns_target = console->kind != CONSOLE_OF_HOST,
                               .saw = on_typed, .context = console};
    int output = -1;

    if (tcgetattr(STDIN_FILENO, &console->saved) < 0)
        return error_errno(err, "cannot use the terminal");
    console->shares_terminal =
        !isatty(STDOUT_FILENO) && (is_pipe(STDOUT_FILENO) || is_pipe(STDERR_FILENO));

    bool has_pagers_modes = console->shares_terminal && !(console->saved.c_lflag & ICANON);

    if (console->kind != CONSOLE_OF_HOST) {
        TRY(pipe_open(sandbox_end, &input.to, err));
    } else if (openpty(&console->own_end, sandbox_end, NULL,
                       has_pagers_modes ? NULL : &console->saved, NULL) == 0 &&
               fcntl(console->own_end, F_SETFL, O_NONBLOCK) == 0) {
        input.to = output = console->own_end;
    } else {
        return error_errno(err, "cannot make a terminal for the sandbox");
    }
    if (!(console->input = pump_new(console->loop, &input)) ||
        !(console->terminal_check = evtimer_new(console->loop, on_terminal_check, console)))
        return error_no_memory(err);
    if (output >= 0)
        TRY(add_output(console, (struct pump_setup){output, find_screen(), .is_interactive = true},
                       err));
    console->has_terminal = true;
    console->input_fd = input.to;
    console_resize(console);
    if (console->shares_terminal)
        console_resume(console);
    else
        take_terminal(console);
    return RESULT_OK;
}

static struct result open_input(struct console *console, struct console_streams *streams,
                                struct error *err)
{
    int *sandbox_end = &console->sandbox_ends[STDIN_FILENO];

    if (console->kind == CONSOLE_DETACHED)
        TRY(pipe_open(sandbox_end, &console->own_end, err));
    else if (is_in_foreground())
        TRY(open_terminal(console, err));
    else if (isatty(STDIN_FILENO))
        *sandbox_end = open("/dev/null", O_RDONLY | O_CLOEXEC);
    streams->fds[STDIN_FILENO] = *sandbox_end >= 0 ? *sandbox_end : STDIN_FILENO;
    streams->layout.is_terminal[STDIN_FILENO] = console->has_terminal;
    ioctl(STDIN_FILENO, TIOCGWINSZ, &streams->layout.size);
    return RESULT_OK;
}

static bool is_same_file(int a, int b)
{
    struct stat first;
    struct stat second;

    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool has_secrets_to_mask(const struct console *console)
{
    return console->leases->first != NULL;
}

static struct result open_output(struct console *console, int fd, struct console_streams *streams,
                                 struct error *err)
{
    bool is_here = console->kind == CONSOLE_OF_HOST;
    bool is_terminal = streams->layout.is_terminal[fd] = console->has_terminal && isatty(fd);
    struct pump_setup setup = {.to = fd, .owns_source = true, .is_interactive = is_terminal};

    if (is_here && is_terminal) {
        streams->fds[fd] = streams->fds[STDIN_FILENO];
    } else if (is_here && !has_secrets_to_mask(console)) {
        streams->fds[fd] = fd;
    } else if (fd == STDERR_FILENO && is_same_file(STDOUT_FILENO, fd)) {
        streams->fds[fd] = streams->fds[STDOUT_FILENO]; /* one pipe keeps the two in order */
        streams->layout.merges_errors = true;
    } else {
        TRY(pipe_open(&setup.from, &console->sandbox_ends[fd], err));
        streams->fds[fd] = console->sandbox_ends[fd];
        if (is_here)
            fcntl(streams->fds[fd], F_SETFL, 0);
        return add_output(console, setup, err);
    }
    return RESULT_OK;
}

struct result console_open(struct event_base *loop, enum console_kind kind,
                           const struct leases *leases, struct console **console,
                           struct console_streams *streams, struct error *err)
{
    struct console *opened = *console = malloc(sizeof *opened);

    if (!opened)
        return error_no_memory(err);
    *opened = (struct console){loop, kind, leases, .sandbox_ends = {-1, -1, -1}, .own_end = -1};
    memset(streams, 0, sizeof *streams); /* the layout's padding goes to a guest too */
    TRY(open_input(opened, streams, err));
    TRY(open_output(opened, STDOUT_FILENO, streams, err));
    return open_output(opened, STDERR_FILENO, streams, err);
}

void console_let_go(struct console *console)
{
    for (size_t i = 0; i < COUNT_OF(console->sandbox_ends); i++)
        fd_close(&console->sandbox_ends[i]);
}

void console_resize(const struct console *console)
{
    struct winsize size;

    if (console->has_terminal && console->own_end >= 0 &&
        ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(console->own_end, TIOCSWINSZ, &size);
}

void console_notice(const struct console *console, const char *text)
{
    CLEANUP(buffer_free) struct buffer safe = {0};
    bool needs_return = console && console->is_raw && isatty(STDERR_FILENO);

    text_for_terminal(&safe, span_of(text));
    if (safe.failed) {
        notice("out of memory");
        return;
    }

    const char *prefix = "keyweir: ";

    for (struct span rest = buffer_span(&safe); rest.len; prefix = "") {
        struct span line = span_split(&rest, '\n');

        fprintf(stderr, "%s%.*s\n%s", prefix, SPAN_FORMAT(line), needs_return ? "\r" : "");
    }
}

void console_expect_stop(struct console *console)
{
    console->expects_stop = true;
}

/* Returns once we are continued. The kernel discards this signal if no shell could do that. */
static void stop_job(pid_t whom)
{
    struct sigaction handler;
    sigset_t continuing;
    sigset_t before;

    /* The caller continues the command, so our handler of SIGCONT must not do that again. */
    sigemptyset(&continuing);
    sigaddset(&continuing, SIGCONT);
    sigprocmask(SIG_BLOCK, &continuing, &before);
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &handler);
    kill(whom, SIGTSTP);
    sigaction(SIGTSTP, &handler, NULL);
    sigtimedwait(&continuing, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static bool is_a_shells_job(void)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    return terminal >= 0 && getpgrp() == getpid();
}

bool console_suspend(struct console *console)
{
    /* A raw terminal sent Ctrl-Z to nobody else, and the shell waits for our whole job. */
    bool stops_group = console->is_raw && tcgetpgrp(STDIN_FILENO) == getpgrp();

    if (!console->has_terminal && !console->expects_stop && !is_a_shells_job())
        return false;
    console->expects_stop = false;
    for (size_t i = 0; i < console->output_count; i++)
        pump_flush(console->outputs[i]);
    give_terminal_back(console);
    stop_job(stops_group ? 0 : getpid());
    console_resume(console);
    return true;
}

void console_resume(struct console *console)
{
    if (!console->has_terminal)
        return;

    bool may_use_terminal = should_take_terminal(console);

    pump_pause(console->input, !may_use_terminal);
    if (may_use_terminal) {
        take_terminal(console);
        raise(SIGWINCH); /* its size may have changed while it was the shell's */
    } else {
        console->is_raw = false;
        evtimer_add(console->terminal_check, (&(struct timeval){.tv_usec = TERMINAL_CHECK_US}));
    }
}

void console_want_keys(struct console *console)
{
    console->needs_terminal = true;
    if (!console->is_raw)
        console_resume(console);
}

static bool is_file(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

/* A file system such as NFS tells of a failed write only when a descriptor is closed. */
static int failure_at_close(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    return copy >= 0 && close(copy) < 0 ? errno : 0;
}

struct result console_finish(struct console *console, int *status, struct error *err)
{
    struct result outcome = RESULT_OK;

    console_let_go(console);
    for (size_t i = 0; i < console->output_count; i++) {
        int fd = console->output_fds[i];

        pump_drain(console->outputs[i]);

        int cause = pump_failure(console->outputs[i]);

        cause = cause ? cause : failure_at_close(fd);
        /* Its reader has left, or its terminal has hung up: a shell's own status for that. */
        if (cause == EPIPE || cause == ECONNRESET ||
            (cause == EIO && console->has_terminal && !is_file(fd)))
            *status = *status ? *status : EXIT_SIGNAL_BASE + SIGPIPE;
        else if (cause)
            outcome = error_set(err, "some of the command's standard %s is lost: %s",
                                fd == STDERR_FILENO ? "error" : "output", strerror(cause));
    }
    return outcome;
}

void console_close(struct console *console)
{
    if (!console)
        return;
    console_let_go(console);
    pump_free(console->input);
    for (size_t i = 0; i < console->output_count; i++)
        pump_free(console->outputs[i]);
    if (console->terminal_check)
        event_free(console->terminal_check);
    give_terminal_back(console);
    fd_close(&console->own_end);
    free(console);
}

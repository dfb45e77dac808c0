#include "netd/console.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "netd/pump.h"

enum {
    DETACHED_OUTPUT_MAX = 16 << 20
};

struct console {
    struct event_base *loop;
    enum console_kind kind;
    const struct leases *leases;
    struct pump *input;
    struct pump *outputs[3];
    size_t output_count;
    int sandbox_ends[3];
    int own_end; /* the master of the sandbox's terminal, or what keeps its input open; or -1 */
    bool is_raw;
    struct termios saved;
};

void prepare_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_KEYWEIR_FAILED);
    signal(SIGPIPE, SIG_IGN);
}

static struct result add_output(struct console *console, struct pump_setup setup, struct error *err)
{
    setup.leases = console->leases;
    setup.size_max = console->kind == CONSOLE_DETACHED ? DETACHED_OUTPUT_MAX : 0;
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

static struct result open_terminal(struct console *console, struct error *err)
{
    int *sandbox_end = &console->sandbox_ends[STDIN_FILENO];
    struct pump_setup input = {STDIN_FILENO, .owns_target = console->kind != CONSOLE_OF_HOST};
    int output = -1;

    if (tcgetattr(STDIN_FILENO, &console->saved) < 0)
        return error_errno(err, "cannot use the terminal");
    if (console->kind != CONSOLE_OF_HOST) {
        TRY(pipe_open(sandbox_end, &input.to, err));
    } else if (openpty(&console->own_end, sandbox_end, NULL, &console->saved, NULL) == 0 &&
               fcntl(console->own_end, F_SETFL, O_NONBLOCK) == 0) {
        input.to = output = console->own_end;
    } else {
        return error_errno(err, "cannot make a terminal for the sandbox");
    }
    if (!(console->input = pump_new(console->loop, &input)))
        return error_no_memory(err);
    if (output >= 0)
        TRY(add_output(console, (struct pump_setup){output, find_screen(), .is_interactive = true},
                       err));

    struct termios raw = console->saved;

    cfmakeraw(&raw);
    /* What comes after us in a pipeline still expects a line feed to start a line. */
    if (!isatty(STDOUT_FILENO))
        raw.c_oflag = console->saved.c_oflag;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    console->is_raw = true;
    console_resize(console);
    return RESULT_OK;
}

/* A job in the background would be stopped for touching the terminal. */
static bool has_terminal(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return isatty(STDIN_FILENO) && (foreground <= 0 || foreground == getpgrp());
}

static struct result open_input(struct console *console, struct console_streams *streams,
                                struct error *err)
{
    int *sandbox_end = &console->sandbox_ends[STDIN_FILENO];

    if (console->kind == CONSOLE_DETACHED)
        TRY(pipe_open(sandbox_end, &console->own_end, err));
    else if (has_terminal())
        TRY(open_terminal(console, err));
    else if (isatty(STDIN_FILENO))
        *sandbox_end = open("/dev/null", O_RDONLY | O_CLOEXEC);
    streams->fds[STDIN_FILENO] = *sandbox_end >= 0 ? *sandbox_end : STDIN_FILENO;
    streams->layout.is_terminal[STDIN_FILENO] = console->is_raw;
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

static struct result open_output(struct console *console, int fd, struct console_streams *streams,
                                 struct error *err)
{
    bool is_here = console->kind == CONSOLE_OF_HOST;
    bool is_terminal = streams->layout.is_terminal[fd] = console->is_raw && isatty(fd);
    struct pump_setup setup = {.to = fd, .owns_source = true, .is_interactive = is_terminal};

    if (is_here && is_terminal) {
        streams->fds[fd] = streams->fds[STDIN_FILENO];
    } else if (is_here && !console->leases->first) {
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

    if (console->is_raw && console->own_end >= 0 && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(console->own_end, TIOCSWINSZ, &size);
}

void console_notice(const struct console *console, const char *text)
{
    notice("%s", text);
    if (console && console->is_raw && isatty(STDERR_FILENO))
        fputc('\r', stderr);
}

void console_close(struct console *console)
{
    if (!console)
        return;
    console_let_go(console);
    pump_free(console->input);
    for (size_t i = 0; i < console->output_count; i++) {
        pump_drain(console->outputs[i]);
        pump_free(console->outputs[i]);
    }
    if (console->is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &console->saved);
    fd_close(&console->own_end);
    free(console);
}

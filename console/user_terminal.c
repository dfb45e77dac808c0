/* Switches the user's terminal between raw mode and its own modes, and relays what is typed. */
#include "console/user_terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/streams.h"
#include "base/terminal.h"
#include "console/interrupt.h"
#include "console/pump.h"

enum {
    RECHECK_US = 50 * 1000,
    TYPED_LINES_MAX = 4096, /* bytes; as much as a terminal holds */
};

struct user_terminal {
    struct pump *keys;
    int keys_fd; /* where `keys` writes */
    int pty;     /* the master side, or -1 */
    bool is_raw; /* never while this process is a background job */
    /* A pager later in the pipeline may use the terminal too. If both programs saved and restored
     * the modes, one would restore the other's. So keyweir leaves a shared terminal alone until
     * the command needs it. */
    bool is_shared;
    bool is_needed;
    struct termios saved_modes;
    struct termios raw_modes;
    struct event *recheck;
    interrupt_key_hook *on_interrupt; /* or NULL */
    void *interrupt_context;
};

bool user_terminal_is_ours(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return isatty(STDIN_FILENO) && (foreground <= 0 || foreground == getpgrp());
}

int user_terminal_pty(const struct user_terminal *terminal)
{
    return terminal->pty;
}

bool user_terminal_is_raw(const struct user_terminal *terminal)
{
    return terminal->is_raw;
}

void user_terminal_copy_size(const struct user_terminal *terminal)
{
    struct winsize size;

    if (terminal->pty >= 0 && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->pty, TIOCSWINSZ, &size);
}

static void make_raw(struct user_terminal *terminal)
{
    struct termios raw = terminal->saved_modes;

    cfmakeraw(&raw);
    /* A later program in the pipeline still expects a line feed to start a new line. */
    if (!isatty(STDOUT_FILENO))
        raw.c_oflag = terminal->saved_modes.c_oflag;
    terminal->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0 &&
                       tcgetattr(STDIN_FILENO, &terminal->raw_modes) == 0;
    user_terminal_copy_size(terminal);
}

/* A pager that started before keyweir has ended, and has restored the shell's modes. The saved
 * modes are then the pager's, and must not be put back. */
static bool pager_restored_modes(const struct user_terminal *terminal)
{
    struct termios now;

    return terminal->is_shared && tcgetattr(STDIN_FILENO, &now) == 0 &&
           now.c_lflag != terminal->raw_modes.c_lflag;
}

void user_terminal_restore(struct user_terminal *terminal)
{
    if (terminal->is_raw && user_terminal_is_ours() && !pager_restored_modes(terminal))
        tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->saved_modes);
    terminal->is_raw = false;
}

/* Input counts only while the terminal is in line mode. Otherwise the keys are for a pager. */
static bool has_typed_line(void)
{
    struct termios now;

    return tcgetattr(STDIN_FILENO, &now) == 0 && now.c_lflag & ICANON &&
           poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}

/* A guest's terminal has the usual control keys. A pseudo-terminal here has the user's. */
static char control_key(const struct user_terminal *terminal, int index, cc_t usual)
{
    return (char)(terminal->pty >= 0 ? terminal->saved_modes.c_cc[index] : usual);
}

/* This must come before raw mode, which would turn a waiting Ctrl-D into a NUL. Returns whether
 * anything was relayed. */
static bool relay_typed_lines(const struct user_terminal *terminal)
{
    char lines[TYPED_LINES_MAX];
    size_t used = 0;

    while (used < sizeof lines && has_typed_line()) {
        ssize_t len = read(STDIN_FILENO, lines + used, sizeof lines - used);

        if (len < 0)
            break;
        used += (size_t)len;
        if (len == 0)
            lines[used++] = control_key(terminal, VEOF, CEOF);
    }
    return used && write(terminal->keys_fd, lines, used) > 0;
}

static bool should_make_raw(struct user_terminal *terminal)
{
    if (!user_terminal_is_ours())
        return false;
    if (!terminal->is_shared || terminal->is_raw)
        return true;
    if (!terminal->is_needed)
        terminal->is_needed = relay_typed_lines(terminal) ||
                              (terminal->pty >= 0 && terminal_wants_keys(terminal->pty));
    return terminal->is_needed && tcgetattr(STDIN_FILENO, &terminal->saved_modes) == 0;
}

void user_terminal_resume(struct user_terminal *terminal)
{
    bool may_use_terminal = should_make_raw(terminal);

    pump_set_paused(terminal->keys, !may_use_terminal);
    if (may_use_terminal) {
        make_raw(terminal);
        raise(SIGWINCH); /* the size may have changed while the shell had the terminal */
    } else {
        terminal->is_raw = false;
        evtimer_add(terminal->recheck, (&(struct timeval){.tv_usec = RECHECK_US}));
    }
}

/* This has to poll: no signal tells of `fg` for a running job, or of a change of modes. */
static void on_recheck(evutil_socket_t fd, short what, void *terminal)
{
    (void)fd, (void)what;
    user_terminal_resume(terminal);
}

void user_terminal_want_keys(struct user_terminal *terminal)
{
    terminal->is_needed = true;
    if (!terminal->is_raw)
        user_terminal_resume(terminal);
}

void user_terminal_relay_keys(struct user_terminal *terminal)
{
    pump_step(terminal->keys);
}

void user_terminal_watch_interrupts(struct user_terminal *terminal, interrupt_key_hook *hook,
                                    void *context)
{
    terminal->on_interrupt = hook;
    terminal->interrupt_context = context;
}

static void note_interrupt(const struct user_terminal *terminal, int number)
{
    interrupt_note_key(number);
    if (terminal->on_interrupt)
        terminal->on_interrupt(terminal->interrupt_context, number);
}

static void on_typed(void *terminal, struct span keys)
{
    if (memchr(keys.data, control_key(terminal, VINTR, CINTR), keys.len))
        note_interrupt(terminal, SIGINT);
    if (memchr(keys.data, control_key(terminal, VQUIT, CQUIT), keys.len))
        note_interrupt(terminal, SIGQUIT);
}

static bool is_pipe(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

/* The command gets the user's modes, unless a pager has changed them already. */
static struct result open_pty(struct user_terminal *terminal, int *sandbox_end, struct error *err)
{
    bool has_pager_modes = terminal->is_shared && !(terminal->saved_modes.c_lflag & ICANON);
    const struct termios *modes = has_pager_modes ? NULL : &terminal->saved_modes;

    if (openpty(&terminal->pty, sandbox_end, NULL, modes, NULL) < 0 ||
        fcntl(terminal->pty, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "cannot make a terminal for the sandbox");
    terminal->keys_fd = terminal->pty;
    return RESULT_OK;
}

struct result user_terminal_open(struct event_base *loop, enum key_target target,
                                 struct user_terminal **out, int *sandbox_end, struct error *err)
{
    struct user_terminal *terminal = *out = malloc(sizeof *terminal);

    if (!terminal)
        return error_no_memory(err);
    *terminal = (struct user_terminal){
        .pty = -1,
        .is_shared = !isatty(STDOUT_FILENO) && (is_pipe(STDOUT_FILENO) || is_pipe(STDERR_FILENO))};
    if (tcgetattr(STDIN_FILENO, &terminal->saved_modes) < 0)
        return error_errno(err, "cannot use the terminal");
    TRY(target == KEYS_TO_PTY ? open_pty(terminal, sandbox_end, err)
                              : pipe_open(sandbox_end, &terminal->keys_fd, err));
    terminal->keys = pump_new(loop, &(struct pump_setup){.from = STDIN_FILENO,
                                                         .to = terminal->keys_fd,
                                                         .owns_target = target == KEYS_TO_PIPE,
                                                         .on_read = on_typed,
                                                         .context = terminal});
    if (!terminal->keys || !(terminal->recheck = evtimer_new(loop, on_recheck, terminal)))
        return error_no_memory(err);
    user_terminal_copy_size(terminal);
    if (terminal->is_shared)
        user_terminal_resume(terminal);
    else
        make_raw(terminal);
    return RESULT_OK;
}

void user_terminal_close(struct user_terminal *terminal)
{
    if (!terminal)
        return;
    pump_free(terminal->keys);
    if (terminal->recheck)
        event_free(terminal->recheck);
    user_terminal_restore(terminal);
    fd_close(&terminal->pty);
    free(terminal);
}

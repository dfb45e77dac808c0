#include "netd/console.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pty.h>
#include <sys/stat.h>

#include "policy/binding.h"
#include "vault/mask.h"

enum {
    PUMPS_MAX = 4,
    ECHO_DELAY_US = 50 * 1000,
    /* What a sandbox that has ended can have left in a pipe. Past it, someone else is writing. */
    LAST_READS_MAX = 256,
};

/* Copies one stream. The user's descriptors are shared with a shell, so they stay blocking. */
struct pump {
    int from;
    int to;
    bool owns_source;
    bool is_to_file; /* never makes us wait, and cannot be waited for */
    bool is_interactive;
    struct mask mask;
    struct queue pending;
    struct event *readable;
    struct event *writable;
};

struct console {
    struct event_base *loop;
    const struct lease *leases[BINDINGS_MAX];
    size_t lease_count;
    struct pump pumps[PUMPS_MAX];
    size_t pump_count;
    int sandbox_ends[3];
    int master; /* of the sandbox's terminal, or -1 */
    struct termios saved;
};

static void stop_reading(struct pump *pump)
{
    event_del(pump->readable);
    if (pump->owns_source)
        close(pump->from);
    pump->from = -1;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static void write_pending(struct pump *pump, int timeout_ms)
{
    while (pump->pending.len &&
           (pump->is_to_file ||
            TEMP_FAILURE_RETRY(poll(&(struct pollfd){pump->to, POLLOUT, 0}, 1, timeout_ms)) > 0)) {
        struct span bytes =
            span_first(queue_front(&pump->pending), pump->is_to_file ? SIZE_MAX : PIPE_BUF);
        ssize_t len = write(pump->to, bytes.data, bytes.len);

        if (len >= 0) {
            queue_drop(&pump->pending, (size_t)len);
        } else if (errno != EAGAIN && errno != EINTR) {
            /* The sandbox learns of it as any program does, from a broken pipe. */
            queue_clear(&pump->pending);
            if (pump->from >= 0)
                stop_reading(pump);
        }
    }
}

static bool read_source(struct pump *pump)
{
    char bytes[QUEUE_CHUNK_SIZE];
    ssize_t len = read(pump->from, bytes, sizeof bytes);

    if (len > 0)
        mask_feed(&pump->mask, span_bytes(bytes, (size_t)len), &pump->pending);
    if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR)) {
        mask_finish(&pump->mask, &pump->pending);
        stop_reading(pump);
    }
    return len > 0;
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct pump *pump = context;
    /* A typed "s" could begin a key, and must be echoed all the same. What is shown this early is
     * too short to give one away. */
    bool holds_echo = pump->is_interactive && pump->mask.held.len < SECRET_LEN_MIN;

    (void)fd;
    if (what & EV_READ)
        read_source(pump);
    else if (what & EV_TIMEOUT && holds_echo)
        mask_finish(&pump->mask, &pump->pending);
    write_pending(pump, 0);
    if (pump->pending.len)
        event_add(pump->writable, NULL);
    else if (pump->from >= 0)
        event_add(pump->readable, pump->is_interactive && pump->mask.held.len
                                      ? &(struct timeval){.tv_usec = ECHO_DELAY_US}
                                      : NULL);
}

static struct pump *add_pump(struct console *console, int from, int to, bool is_output)
{
    struct pump *pump = &console->pumps[console->pump_count++];
    struct stat status;

    *pump = (struct pump){
        .from = from,
        .to = to,
        .is_to_file = fstat(to, &status) == 0 && S_ISREG(status.st_mode),
        .mask = {console->leases, is_output ? console->lease_count : 0},
        .readable = event_new(console->loop, from, EV_READ, on_event, pump),
        .writable = event_new(console->loop, to, EV_WRITE, on_event, pump),
    };
    return pump->readable && pump->writable && event_add(pump->readable, NULL) == 0 ? pump : NULL;
}

static struct result open_terminal(struct console *console, struct error *err)
{
    int *slave = &console->sandbox_ends[STDIN_FILENO];
    int screen = isatty(STDOUT_FILENO)   ? STDOUT_FILENO
                 : isatty(STDERR_FILENO) ? STDERR_FILENO
                                         : STDIN_FILENO;

    if (tcgetattr(STDIN_FILENO, &console->saved) < 0 ||
        openpty(&console->master, slave, NULL, &console->saved, NULL) < 0 ||
        fcntl(console->master, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "cannot make a terminal for the sandbox");
    console_resize(console);

    struct termios raw = console->saved;
    struct pump *output = add_pump(console, console->master, screen, true);

    if (!output || !add_pump(console, STDIN_FILENO, console->master, false))
        return error_no_memory(err);
    output->is_interactive = true;
    cfmakeraw(&raw);
    /* What comes after us in a pipeline still expects a line feed to start a line. */
    if (screen != STDOUT_FILENO)
        raw.c_oflag = console->saved.c_oflag;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    return RESULT_OK;
}

static bool is_same_file(int a, int b)
{
    struct stat first;
    struct stat second;

    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static struct result open_output(struct console *console, int fd, int stdio[3], struct error *err)
{
    int ends[2];

    if (console->master >= 0 && isatty(fd)) {
        stdio[fd] = stdio[STDIN_FILENO];
    } else if (console->lease_count == 0) {
        stdio[fd] = fd;
    } else if (fd == STDERR_FILENO && is_same_file(STDOUT_FILENO, fd)) {
        stdio[fd] = stdio[STDOUT_FILENO]; /* one pipe keeps the two in order */
    } else {
        if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
            return error_errno(err, "cannot make a pipe for the sandbox's output");
        stdio[fd] = console->sandbox_ends[fd] = ends[1];

        struct pump *pump = add_pump(console, ends[0], fd, true);

        if (!pump)
            return error_no_memory(err);
        pump->owns_source = true;
    }
    return RESULT_OK;
}

/* A job in the background would be stopped for touching the terminal. */
static bool has_terminal(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return isatty(STDIN_FILENO) && (foreground <= 0 || foreground == getpgrp());
}

struct result console_open(struct event_base *loop, const struct leases *leases,
                           struct console **console, int stdio[3], struct error *err)
{
    struct console *opened = *console = malloc(sizeof *opened);

    if (!opened)
        return error_no_memory(err);
    *opened = (struct console){loop, .sandbox_ends = {-1, -1, -1}, .master = -1};
    for (const struct lease *lease = leases->first; lease; lease = lease->next)
        opened->leases[opened->lease_count++] = lease;
    if (has_terminal())
        TRY(open_terminal(opened, err));
    stdio[STDIN_FILENO] = opened->master >= 0    ? opened->sandbox_ends[STDIN_FILENO]
                          : isatty(STDIN_FILENO) ? -1
                                                 : STDIN_FILENO;
    TRY(open_output(opened, STDOUT_FILENO, stdio, err));
    return open_output(opened, STDERR_FILENO, stdio, err);
}

void console_let_go(struct console *console)
{
    for (size_t i = 0; i < COUNT_OF(console->sandbox_ends); i++)
        fd_close(&console->sandbox_ends[i]);
}

void console_resize(const struct console *console)
{
    struct winsize size;

    if (console->master >= 0 && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(console->master, TIOCSWINSZ, &size);
}

static void pump_close(struct pump *pump, bool is_output)
{
    for (int i = 0; is_output && i < LAST_READS_MAX && pump->from >= 0 && read_source(pump); i++)
        write_pending(pump, -1);
    mask_finish(&pump->mask, &pump->pending);
    if (is_output)
        write_pending(pump, -1);
    if (pump->readable)
        event_free(pump->readable);
    if (pump->writable)
        event_free(pump->writable);
    if (pump->owns_source)
        fd_close(&pump->from);
    queue_clear(&pump->pending);
    mask_free(&pump->mask);
}

void console_close(struct console *console)
{
    if (!console)
        return;
    console_let_go(console);
    for (struct pump *pump = console->pumps; pump < console->pumps + console->pump_count; pump++)
        pump_close(pump, pump->to != console->master);
    if (console->master >= 0)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &console->saved);
    fd_close(&console->master);
    free(console);
}

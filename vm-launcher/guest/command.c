#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/spawn.h"
#include "vm-launcher/guest/guest.h"

enum {
    OPEN_FILES = 65536
};

struct command {
    pid_t pid;
    int status; /* -1 while it runs */
    int channel;
    int signals;
    int terminal; /* its master, or -1 */
    int ours[3];  /* our ends of its streams; -1 once closed */
    struct buffer input;
};

static _Noreturn void become(const struct plan *plan, const int theirs[3])
{
    sigset_t none;

    setsid();
    for (int fd = 0; fd < 3; fd++)
        dup2(theirs[fd], fd);
    close_range(3, ~0U, 0);
    ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES, OPEN_FILES});
    clearenv();
    putenv("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    putenv("HOME=/root");
    if (plan->settings.is_terminal[STDIN_FILENO])
        putenv("TERM=xterm");
    for (char **variable = plan->env; *variable; variable++)
        putenv(*variable);
    make_folders(plan->workdir);
    mkdir(plan->workdir, 0755);
    if (chdir(plan->workdir) < 0) {
        notice("cannot work in %s: %s", plan->workdir, strerror(errno));
        _exit(EXIT_KEYWEIR_FAILED);
    }
    exec_or_exit(plan->argv);
}

static bool open_streams(const struct plan *plan, struct command *command, int theirs[3])
{
    const bool *is_terminal = plan->settings.is_terminal;
    bool is_shown = false;
    int slave = -1;

    if (is_terminal[STDIN_FILENO] && openpty(&command->terminal, &slave, NULL, NULL, NULL) < 0)
        return false;
    for (int fd = 0; fd < 3; fd++) {
        int ends[2];

        if (!is_terminal[fd] && pipe2(ends, O_CLOEXEC) < 0)
            return false;
        theirs[fd] = is_terminal[fd] ? dup(slave) : ends[fd != STDIN_FILENO];
        /* A terminal's output is read once, as the first stream that is on it. */
        command->ours[fd] = !is_terminal[fd] ? ends[fd == STDIN_FILENO]
                            : is_shown       ? -1
                                             : dup(command->terminal);
        is_shown |= is_terminal[fd] && fd != STDIN_FILENO;
        fcntl(command->ours[fd], F_SETFL, O_NONBLOCK);
    }
    fd_close(&slave);
    return true;
}

static struct result pass_output(struct command *command, int fd, bool *had_some)
{
    char bytes[FRAME_DATA_MAX];
    ssize_t len = command->ours[fd] < 0 ? 0 : read(command->ours[fd], bytes, sizeof bytes);

    *had_some = len > 0;
    if (len == 0 || (len < 0 && errno != EAGAIN))
        fd_close(&command->ours[fd]);
    return len > 0 ? frame_send(command->channel, fd == STDOUT_FILENO ? FRAME_STDOUT : FRAME_STDERR,
                                span_bytes(bytes, (size_t)len))
                   : RESULT_OK;
}

static struct result pass_input(struct command *command)
{
    ssize_t len = write(command->ours[STDIN_FILENO], command->input.data, command->input.len);

    if (len < 0 && errno != EAGAIN)
        fd_close(&command->ours[STDIN_FILENO]);
    if (len <= 0)
        return RESULT_OK;
    buffer_drop_front(&command->input, (size_t)len);
    return command->input.len ? RESULT_OK
                              : frame_send(command->channel, FRAME_WANT_INPUT, SPAN(""));
}

static void obey(struct command *command, struct frame frame)
{
    int number = frame.data.len ? frame.data.data[0] : 0;
    struct winsize size;

    if (frame.type == FRAME_INPUT && frame.data.len) {
        buffer_add(&command->input, frame.data);
    } else if (frame.type == FRAME_INPUT) {
        fd_close(&command->ours[STDIN_FILENO]);
    } else if (frame.type == FRAME_RESIZE && frame.data.len == sizeof size) {
        memcpy(&size, frame.data.data, sizeof size);
        ioctl(command->terminal, TIOCSWINSZ, &size);
    } else if (frame.type == FRAME_SIGNAL && number == SIGPIPE) {
        fd_close(&command->ours[STDOUT_FILENO]); /* nobody reads it on the host any more */
    } else if (frame.type == FRAME_SIGNAL && command->pid > 0) {
        /* As a terminal does for its keys. */
        bool to_group =
            (number == SIGINT || number == SIGQUIT) && getpgid(command->pid) == command->pid;

        kill(to_group ? -command->pid : command->pid, number);
    }
}

static struct result take_orders(struct command *command)
{
    static struct frame_reader reader;

    TRY(frames_read(&reader, command->channel));
    for (struct frame frame; frames_next(&reader, &frame);)
        obey(command, frame);
    return RESULT_OK;
}

static void reap(struct command *command)
{
    struct signalfd_siginfo unused;
    int status;

    while (read(command->signals, &unused, sizeof unused) > 0)
        continue;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (pid == command->pid)
            command->status = shell_status(status);
}

static struct result serve(struct command *command)
{
    bool had_some;

    while (command->status < 0) {
        struct pollfd watched[] = {
            {command->input.len ? command->ours[STDIN_FILENO] : -1, POLLOUT},
            {command->ours[STDOUT_FILENO], POLLIN},
            {command->ours[STDERR_FILENO], POLLIN},
            {command->channel, POLLIN},
            {command->signals, POLLIN},
        };

        poll(watched, COUNT_OF(watched), -1);
        if (watched[STDIN_FILENO].revents)
            TRY(pass_input(command));
        for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
            if (watched[fd].revents)
                TRY(pass_output(command, fd, &had_some));
        if (watched[3].revents)
            TRY(take_orders(command));
        if (watched[4].revents)
            reap(command);
    }
    /* What it left running would keep the streams open, and filling. */
    kill(-1, SIGKILL);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        for (had_some = true; had_some;)
            TRY(pass_output(command, fd, &had_some));
    return RESULT_OK;
}

struct result command_run(const struct plan *plan, int channel, int *status, struct error *err)
{
    struct command command = {.status = -1, .channel = channel, .terminal = -1};
    sigset_t signals;
    int theirs[3];

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    command.signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    /* A terminal's size comes as the first answer, and programs ask for it as they start. */
    if (command.signals < 0 || !open_streams(plan, &command, theirs) ||
        result_failed(frame_send(channel, FRAME_WANT_INPUT, SPAN(""))) ||
        (command.terminal >= 0 && result_failed(take_orders(&command))) ||
        (command.pid = fork()) < 0)
        return error_errno(err, "cannot start the command");
    if (command.pid == 0)
        become(plan, theirs);
    for (int fd = 0; fd < 3; fd++)
        close(theirs[fd]);
    if (result_failed(serve(&command)))
        return error_errno(err, "the channel to the host is broken");
    *status = command.status;
    return RESULT_OK;
}

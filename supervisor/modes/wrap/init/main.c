/* keyweir-wrap: the first process of a wrapped command's namespaces. It makes the mounts, then runs
 * the command in a user namespace below its own, from where they cannot be undone. */
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/handover.h"
#include "base/id_map.h"
#include "base/local_server.h"
#include "base/lockdown.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "supervisor/modes/wrap/init/mounts.h"
#include "supervisor/modes/wrap/init/plan.h"

enum {
    PLAN_SIZE_MAX = 64 << 20,
    /* The kernel reports a cover that is removed, but not one that is renamed with its file. */
    COVER_CHECK_MS = 1000,
    MISSING_FILE_CHECK_MS = 50,
};

struct wrap_init {
    struct buffer plan_bytes;
    struct nv_reader plan;
    struct wrap_mounts mounts;
    pid_t command;
    bool is_stopped;
};

static void set_variables(struct nv_reader *plan)
{
    const char *variable;

    for (struct nv_iterator each = nv_each(plan, WRAP_VARIABLE); nv_next_text(&each, &variable);)
        putenv((char *)variable);
}

static _Noreturn void become_command(char **argv, struct nv_reader *plan, int parent)
{
    AUTO_CLOSE int routes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    sigset_t none;

    if (result_failed(handover_wait(parent, NULL)) || routes < 0 ||
        result_failed(handover_send(WRAP_FD_SUPERVISOR, routes)) ||
        result_failed(handover_wait(WRAP_FD_SUPERVISOR, NULL)))
        _exit(EXIT_KEYWEIR_FAILED);
    close(WRAP_FD_SUPERVISOR);
    close(WRAP_FD_CONNECTIONS);
    setpgid(0, 0);
    tcsetpgrp(STDIN_FILENO, getpid());
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    set_variables(plan);
    exec_or_exit(argv);
}

static struct result set_up_mounts(struct wrap_init *init, struct error *err)
{
    AUTO_FREE char *folder = getcwd(NULL, 0);
    mode_t mask = umask(022);

    if (!folder)
        return error_errno(err, "cannot tell the current folder");
    if (getpid() != 1)
        return error_set(err, "only keyweir starts this program");
    TRY(fd_read_all(WRAP_FD_PLAN, "the plan", PLAN_SIZE_MAX, &init->plan_bytes, err));
    close(WRAP_FD_PLAN);
    init->plan = nv_read(buffer_span(&init->plan_bytes));
    TRY(wrap_mounts_apply(&init->mounts, &init->plan, err));
    umask(mask);
    /* Enter the folder again by its name, since the old handle leads underneath the covers. */
    if (chdir(folder) < 0)
        return error_errno(err, "the sandbox cannot work in %s, so run keyweir from another folder",
                           folder);
    return RESULT_OK;
}

/* So that this process can connect to the command's servers. */
static struct result join_network(pid_t command, struct error *err)
{
    struct path path;

    TRY(path_format(&path, err, "/proc/%d/ns/net", command));

    AUTO_CLOSE int network = open(path.text, O_RDONLY | O_CLOEXEC);

    return network < 0 || setns(network, CLONE_NEWNET) < 0
               ? error_errno(err, "cannot enter the command's network namespace")
               : RESULT_OK;
}

static struct result start_command(char **argv, struct wrap_init *init, struct error *err)
{
    pid_t *command = &init->command;
    int ends[2];

    TRY(set_up_mounts(init, err));
    ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_CLOSE int own_end = ends[0];
    AUTO_CLOSE int its_end = ends[1];

    *command = (pid_t)syscall(SYS_clone,
                              CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | SIGCHLD,
                              NULL, NULL, NULL, NULL);
    if (*command == 0)
        become_command(argv, &init->plan, its_end);
    if (*command < 0)
        return error_errno(err, "cannot make the command's namespaces");
    TRY(id_map_process(*command, err));
    TRY(join_network(*command, err));
    buffer_free(&init->plan_bytes); /* it has whole trust stores in it */
    malloc_trim(0);
    TRY(lockdown_hide_memory(err));
    return result_failed(handover_send(own_end, -1)) ? error_errno(err, "cannot start the command")
                                                     : RESULT_OK;
}

static void forward_signal(pid_t command, int number, bool is_stopped)
{
    pid_t group = getpgid(command) == command ? -command : command;
    bool is_from_key = number == SIGINT || number == SIGQUIT || number == SIGTSTP;

    /* The supervisor got these keys in the command's place. A terminal would signal the whole
     * group. */
    kill(is_from_key || number == SIGCONT ? group : command, number);
    /* A stopped process would only die once it is continued. */
    if (is_stopped &&
        (number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGHUP))
        kill(group, SIGCONT);
}

/* If the socket is full, the supervisor has earlier reports to read, so this one can be dropped. */
static void tell_supervisor(enum wrap_report report)
{
    send(WRAP_FD_SUPERVISOR, &(char){(char)report}, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* As the first process, this one also reaps the command's orphans, and so waits for any child.
 * Returns the command's status once it has ended, else -1. */
static int handle_signal(struct wrap_init *init, int number)
{
    bool must_report = number == SIGTSTP;
    int status;

    if (number != SIGCHLD && number != SIGWINCH)
        forward_signal(init->command, number, init->is_stopped);
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != init->command)
            continue;
        if (WIFSIGNALED(status))
            tell_supervisor(WRAP_KILLED);
        if (!WIFSTOPPED(status) && !WIFCONTINUED(status))
            return shell_status(status);
        must_report = init->is_stopped = WIFSTOPPED(status);
    }
    if (must_report && init->is_stopped)
        tell_supervisor(WRAP_STOPPED);
    return -1;
}

/* Fails once the supervisor has gone. */
static struct result connect_to_server(void)
{
    struct endpoint server;

    if (recv(WRAP_FD_CONNECTIONS, &server, sizeof server, 0) != sizeof server)
        return RESULT_FAILED;

    AUTO_CLOSE int fd = local_server_connect(server.address, server.port);

    /* The kernel limits a user's descriptors in flight. The supervisor still needs its answer. */
    return result_failed(handover_send(WRAP_FD_CONNECTIONS, fd))
               ? handover_send(WRAP_FD_CONNECTIONS, -1)
               : RESULT_OK;
}

static struct result supervise(struct wrap_init *init, const sigset_t *signals, int *status,
                               struct error *err)
{
    struct pollfd watched[] = {
        {.fd = signalfd(-1, signals, SFD_CLOEXEC), .events = POLLIN},
        {.fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC), .events = POLLPRI},
        {.fd = WRAP_FD_CONNECTIONS, .events = POLLIN}};
    bool lacks_file = false;

    if (watched[0].fd < 0 || watched[1].fd < 0)
        return error_errno(err, "cannot watch the command");
    for (*status = -1; *status < 0;) {
        int ready =
            poll(watched, COUNT_OF(watched), lacks_file ? MISSING_FILE_CHECK_MS : COVER_CHECK_MS);
        struct signalfd_siginfo signal;

        TRY(wrap_mounts_restore(&init->mounts, &lacks_file, err));
        if (ready > 0 && watched[2].revents && result_failed(connect_to_server()))
            watched[2].fd = -1;
        if (ready > 0 && watched[0].revents && read(watched[0].fd, &signal, sizeof signal) > 0)
            *status = handle_signal(init, (int)signal.ssi_signo);
    }
    return RESULT_OK;
}

/* When this process ends, the kernel kills every other process in its PID namespace. */
static void die_with_supervisor(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int main(int argc, char **argv)
{
    struct wrap_init init = {0};
    sigset_t signals;
    struct error err;
    int status = EXIT_KEYWEIR_FAILED;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    die_with_supervisor();
    if (argc < 2)
        return EXIT_USAGE;
    if (result_failed(start_command(argv + 1, &init, &err)) ||
        result_failed(supervise(&init, &signals, &status, &err)))
        status = error_report(&err);
    _exit(status);
}

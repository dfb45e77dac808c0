/* keyweir-wrap: the first process of a wrapped command's namespaces. It makes the mounts, then runs
 * the command in a user namespace below its own, from where they cannot be undone. */
#include <errno.h>
#include <linux/netlink.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/handover.h"
#include "base/identity.h"
#include "base/lockdown.h"
#include "base/spawn.h"
#include "netd/links/wrap_mounts.h"
#include "netd/links/wrap_plan.h"

enum {
    PLAN_SIZE_MAX = 64 << 20
};

static void take_variables(struct span plan)
{
    for (struct cursor in = cursor_over(plan); in.rest.len; cursor_prefixed(&in, 4)) {
        enum wrap_step step = cursor_u8(&in);
        const char *variable = cursor_string(&in);

        if (step == WRAP_VARIABLE)
            putenv((char *)variable);
    }
}

static _Noreturn void become_command(char **argv, struct span plan, int parent)
{
    AUTO_CLOSE int routes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    sigset_t none;

    if (result_failed(handover_wait(parent, NULL)) || routes < 0 ||
        result_failed(handover_send(WRAP_FD_NETD, routes)) ||
        result_failed(handover_wait(WRAP_FD_NETD, NULL)))
        _exit(EXIT_KEYWEIR_FAILED);
    close(WRAP_FD_NETD);
    setpgid(0, 0);
    tcsetpgrp(STDIN_FILENO, getpid());
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    take_variables(plan);
    exec_or_exit(argv);
}

static struct result set_up_mounts(struct buffer *plan, struct error *err)
{
    AUTO_FREE char *folder = getcwd(NULL, 0);
    mode_t mask = umask(022);

    if (!folder)
        return error_errno(err, "cannot tell the current folder");
    if (getpid() != 1)
        return error_set(err, "only keyweir starts this program");
    TRY(fd_read_all(WRAP_FD_PLAN, "the plan", PLAN_SIZE_MAX, plan, err));
    close(WRAP_FD_PLAN);
    TRY(wrap_mounts_apply(buffer_span(plan), err));
    umask(mask);
    /* By its name again: the old handle leads underneath the covers. */
    if (chdir(folder) < 0)
        return error_errno(err, "the sandbox cannot work in %s, so run keyweir from another folder",
                           folder);
    return RESULT_OK;
}

static struct result start_command(char **argv, pid_t *command, struct error *err)
{
    CLEANUP(buffer_free) struct buffer plan = {0};
    int ends[2];

    TRY(set_up_mounts(&plan, err));
    ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_CLOSE int own_end = ends[0];
    AUTO_CLOSE int its_end = ends[1];

    *command = (pid_t)syscall(SYS_clone,
                              CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | SIGCHLD,
                              NULL, NULL, NULL, NULL);
    if (*command == 0)
        become_command(argv, buffer_span(&plan), its_end);
    if (*command < 0)
        return error_errno(err, "cannot make the command's namespaces");
    close(WRAP_FD_NETD);
    TRY(identity_map(*command, geteuid(), getegid(), geteuid() == 0, err));

    TRY(lockdown_hide_memory(err));
    return result_failed(handover_send(own_end, -1)) ? error_errno(err, "cannot start the command")
                                                     : RESULT_OK;
}

static int supervise(pid_t command, const sigset_t *signals)
{
    for (;;) {
        int number = sigwaitinfo(signals, NULL);
        int status;

        /* As a terminal does, for the keys that netd got in the command's stead. */
        if (number == SIGINT || number == SIGQUIT)
            kill(getpgid(command) == command ? -command : command, number);
        else if (number > 0 && number != SIGCHLD && number != SIGWINCH)
            kill(command, number);
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
            /* There is no shell in here to resume what Ctrl-Z has stopped. */
            if (pid == command && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTSTP)
                kill(-command, SIGCONT);
            if (pid == command && !WIFSTOPPED(status))
                return shell_status(status);
        }
    }
}

int main(int argc, char **argv)
{
    sigset_t signals;
    struct error err;
    pid_t command = 0;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (argc < 2)
        return EXIT_USAGE;
    _exit(result_failed(start_command(argv + 1, &command, &err)) ? error_report(&err)
                                                                 : supervise(command, &signals));
}

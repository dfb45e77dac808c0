/* Starts a program with clone() and exec(), and reports a failed exec() through a pipe. */
#include "base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"

/* What runs between clone() and exec() must be async-signal-safe: the parent may have threads. */

static bool die_with_parent(int report)
{
    struct pollfd parent = {.fd = report};

    /* The pipe has lost its reader if the parent died before the prctl(). */
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && poll(&parent, 1, 0) == 0;
}

bool keep_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        sets[i].inheritable = sets[i].permitted;
    if (syscall(SYS_capset, &header, sets) < 0)
        return false;
    for (int capability = 0;; capability++)
        if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0)
            return errno == EINVAL; /* past the last one */
}

static bool arrange_descriptors(const struct spawn *spawn, int *report, int *program)
{
    int count = (int)spawn->fd_count;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int above[SPAWN_FDS_MAX];

    /* Move all above `count` first, since one descriptor may have another's target number. */
    *report = fcntl(*report, F_DUPFD_CLOEXEC, count);
    if (spawn->program)
        *program = fcntl(*spawn->program, F_DUPFD_CLOEXEC, count);
    for (int i = 0; i < count; i++)
        above[i] = fcntl(spawn->fds[i] < 0 ? null : spawn->fds[i], F_DUPFD_CLOEXEC, count);
    for (int i = 0; i < count; i++)
        if (dup2(above[i], i) < 0)
            return false;
    return close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC) == 0;
}

static void reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void exec_in_child(const struct spawn *spawn, int report)
{
    static char *const no_variables[] = {NULL};
    char *const *env = spawn->env ? spawn->env : no_variables;
    int program = -1;

    if (die_with_parent(report) && (!spawn->new_session || setsid() >= 0) &&
        (!spawn->namespaces || keep_capabilities()) &&
        arrange_descriptors(spawn, &report, &program)) {
        reset_signals();
        if (spawn->program)
            fexecve(program, spawn->argv, env);
        else
            execvpe(spawn->argv[0], spawn->argv, env);
    }

    int cause = errno;

    _exit(write(report, &cause, sizeof cause) < 0 ? EXIT_KEYWEIR_FAILED : EXIT_CANNOT_EXECUTE);
}

static pid_t clone_with(int flags)
{
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
}

/* We must stay in our own user namespace. So a short-lived process enters the other namespace, and
 * starts the child there with CLONE_PARENT, which makes it our child. */
static pid_t clone_inside(const struct spawn *spawn)
{
    int *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        return -1;
    *shared = -EINTR;

    pid_t intermediate = clone_with(0);

    if (intermediate == 0) {
        pid_t pid = setns(spawn->user_namespace, CLONE_NEWUSER) < 0
                        ? -1
                        : clone_with(CLONE_PARENT | spawn->namespaces);

        if (pid == 0)
            return 0;
        *shared = pid < 0 ? -errno : pid;
        syscall(SYS_exit_group, 0);
    }
    if (intermediate < 0)
        *shared = -errno;
    else
        spawn_wait(intermediate);

    int outcome = *shared;

    munmap(shared, sizeof *shared);
    errno = outcome < 0 ? -outcome : 0;
    return outcome < 0 ? -1 : outcome;
}

/* Signals stay blocked until the child has dropped the parent's handlers. */
static pid_t clone_process(const struct spawn *spawn)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);

    pid_t pid = spawn->namespaces ? clone_inside(spawn) : clone_with(0);

    if (pid != 0)
        sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

struct result spawn_start(const struct spawn *spawn, pid_t *pid, struct error *err)
{
    int report[2];

    errno = EMFILE;
    if (spawn->fd_count > SPAWN_FDS_MAX || pipe2(report, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start %s", spawn->argv[0]);

    AUTO_CLOSE int reader = report[0];
    AUTO_CLOSE int writer = report[1];
    pid_t child = clone_process(spawn);
    int cause;

    if (child < 0)
        return error_errno(err, "cannot start %s", spawn->argv[0]);
    if (child == 0) {
        close(reader);
        exec_in_child(spawn, writer);
    }
    fd_close(&writer);
    if (TEMP_FAILURE_RETRY(read(reader, &cause, sizeof cause)) == sizeof cause) {
        spawn_wait(child);
        errno = cause;
        return error_errno(err, "cannot start %s", spawn->argv[0]);
    }
    *pid = child;
    return RESULT_OK;
}

int spawn_wait(pid_t pid)
{
    int status;

    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return EXIT_KEYWEIR_FAILED;
    return shell_status(status);
}

int shell_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}

_Noreturn void exec_or_exit(char *const *argv)
{
    execvp(argv[0], argv);

    int cause = errno;

    notice("cannot run '%s': %s", argv[0], cause == ENOENT ? "no such command" : strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

/* keyweir-netd: decides, resolves, screens, dials and records for one sandbox. It has the host's
 * network and the descriptors that the supervisor gave it, but no files, and it starts nothing. */
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/lockdown.h"
#include "netd/broker.h"

static const struct syscall_rule syscalls[] = {
    /* Lookups and dials. Netlink lists the host's addresses, and watches a sidecar's inbound flows.
     * There is no AF_UNIX, because abstract sockets lead to the host's own services. */
    ALLOW_SYSCALL_WITH(socket, 0, AF_INET),
    ALLOW_SYSCALL_WITH(socket, 0, AF_INET6),
    ALLOW_SYSCALL_WITH(socket, 0, AF_NETLINK),
    ALLOW_SYSCALL(bind),
    ALLOW_SYSCALL(connect),
    ALLOW_SYSCALL(getsockname),
    ALLOW_SYSCALL(getsockopt),
    ALLOW_SYSCALL(setsockopt),
    ALLOW_SYSCALL(sendto),
    ALLOW_SYSCALL(sendmsg),
    ALLOW_SYSCALL(recvfrom),
    ALLOW_SYSCALL(recvmsg),
    /* A sidecar's redirected UDP. */
    ALLOW_SYSCALL(sendmmsg),
    ALLOW_SYSCALL(recvmmsg),
    /* c-ares sets up its sockets. */
    ALLOW_SYSCALL_WITH(fcntl, 1, F_GETFL),
    ALLOW_SYSCALL_WITH(fcntl, 1, F_SETFL),
    ALLOW_SYSCALL_WITH(fcntl, 1, F_SETFD),
    /* c-ares takes a default search domain from the host's name. */
    ALLOW_SYSCALL(uname),
    /* Only for the identity folder's files of names, so that netd can only append to the log. */
    ALLOW_SYSCALL_WITH(lseek, 0, NETD_FD_NAMES),
    ALLOW_SYSCALL_WITH(ftruncate, 0, NETD_FD_NAMES),
    ALLOW_SYSCALL_WITH(pread64, 0, NETD_FD_REUSED_NAMES),
    ALLOW_SYSCALL_WITH(pwrite64, 0, NETD_FD_REUSED_NAMES),
    /* Secrets. */
    ALLOW_SYSCALL(mlock),
};

/* In the gate's user namespace, netd has no rights over the host's network, even if root started
 * it. A sidecar has no right to make namespaces, so there the filter alone keeps files from netd.
 */
static struct result enter_empty_root(struct error *err)
{
    if (setns(NETD_FD_USER_NAMESPACE, CLONE_NEWUSER) < 0)
        return error_errno(err, "cannot enter the gate's namespace; only keyweir starts netd");
    close(NETD_FD_USER_NAMESPACE);
    return lockdown_drop_files(err);
}

static struct result confine_netd(bool shares_namespace, struct error *err)
{
    if (!shares_namespace)
        TRY(enter_empty_root(err));
    /* For the packet filter, and for a sidecar's mark. */
    TRY(lockdown_keep_only_capability(CAP_NET_ADMIN, err));
    TRY(lockdown_hide_memory(err));
    /* Changing credentials has cleared the signal that the kernel sends when the parent dies. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return lockdown_filter_syscalls(syscalls, COUNT_OF(syscalls), err);
}

/* Each dial and each UDP flow takes a descriptor. */
static void raise_file_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

/* A service manager signals every process. netd must stay until the supervisor has ended the log.
 */
static const int ignored_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXFSZ};

int main(int argc, char **argv)
{
    static struct broker broker;
    bool shares_namespace = argc > 1 && strcmp(argv[1], NETD_SHARES_NAMESPACE) == 0;
    struct event_base *loop = event_base_new();
    struct error err;

    for (size_t i = 0; i < COUNT_OF(ignored_signals); i++)
        signal(ignored_signals[i], SIG_IGN);
    raise_file_limit();
    if (result_failed(loop ? confine_netd(shares_namespace, &err) : error_no_memory(&err)) ||
        result_failed(broker_start(&broker, loop, &err)))
        return error_report(&err);
    event_base_dispatch(loop);
    leases_free(&broker.leases);
    leases_free(&broker.undeclared_keys);
    _exit(EXIT_SUCCESS);
}

#include "supervisor/kernel/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/file.h"
#include "base/id_map.h"
#include "base/paths.h"
#include "base/text.h"
#include "netd/kernel/netlink.h"
#include "supervisor/kernel/devices.h"
#include "supervisor/kernel/listeners.h"

enum {
    MAP_TIMEOUT_MS = 60 * 1000
};

/* Shared with the child that works inside the namespace. */
struct namespace_setup {
    int fds[NAMESPACE_FD_COUNT];
    bool lacks_rights;
    struct error err;
};

static struct result open_tap(int *fd, struct error *err)
{
    struct ifreq device = {.ifr_name = GATE_DEVICE,
                           .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};

    *fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (*fd < 0) {
        error_errno(err, "cannot open /dev/net/tun");
        return error_set(err, "%s; as root, run 'modprobe tun' and 'chmod 666 /dev/net/tun'",
                         err->text);
    }
    return ioctl(*fd, TUNSETIFF, &device) < 0 ? error_errno(err, "cannot make a TAP device")
                                              : RESULT_OK;
}

/* These make refusals and the first packets quicker, and undo what a new namespace inherits from
 * the host. The gate works without them on any usual host, so a read-only /proc/sys is no fault. */
static void set_sysctls(void)
{
    static const char *const settings[][2] = {
        {"/proc/sys/net/ipv4/icmp_ratemask", "0"},
        {"/proc/sys/net/ipv6/icmp/ratemask", "\n"},
        {"/proc/sys/net/ipv6/conf/default/accept_dad", "0"},
        {"/proc/sys/net/ipv6/conf/default/accept_ra", "0"},
        {"/proc/sys/net/ipv6/conf/default/router_solicitations", "0"},
        {"/proc/sys/net/ipv6/conf/all/disable_ipv6", "0"},
        {"/proc/sys/net/ipv4/conf/all/arp_ignore", "0"},
        /* A sandbox must not fill the kernel's log by sending packets with forged sources. */
        {"/proc/sys/net/ipv4/conf/all/log_martians", "0"},
        {"/proc/sys/net/ipv4/conf/default/log_martians", "0"},
    };

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (result_failed(file_write_setting(settings[i][0], settings[i][1])))
            continue;
}

static struct result set_up_namespace(int mapped, enum namespace_link link,
                                      struct namespace_setup *setup)
{
    int *fds = setup->fds;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (poll(&(struct pollfd){.fd = mapped, .events = POLLIN}, 1, MAP_TIMEOUT_MS) != 1)
        return RESULT_FAILED;
    set_sysctls();
    fds[NAMESPACE_USER] = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
    fds[NAMESPACE_NET] = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (fds[NAMESPACE_USER] < 0 || fds[NAMESPACE_NET] < 0 ||
        !listener_open(&fds[NAMESPACE_TCP], SOCK_STREAM, &(uint16_t){GATE_PORT_TCP},
                       LISTEN_TRANSPARENTLY) ||
        !listener_open(&fds[NAMESPACE_DNS], SOCK_DGRAM, &(uint16_t){GATE_PORT_DNS},
                       LISTEN_TRANSPARENTLY) ||
        !listener_open(&fds[NAMESPACE_UDP], SOCK_DGRAM, &(uint16_t){GATE_PORT_UDP},
                       LISTEN_TRANSPARENTLY) ||
        !listener_open_for_replies(&fds[NAMESPACE_UDP_REPLY_4], AF_INET) ||
        (!listener_open_for_replies(&fds[NAMESPACE_UDP_REPLY_6], AF_INET6) &&
         errno != EAFNOSUPPORT) ||
        !netlink_open(&fds[NAMESPACE_ROUTES], NETLINK_ROUTE) ||
        !netlink_open(&fds[NAMESPACE_NFTABLES], NETLINK_NETFILTER) ||
        !netlink_open(&fds[NAMESPACE_NFLOG], NETLINK_NETFILTER)) {
        setup->lacks_rights = errno == EPERM || errno == EACCES;
        return error_errno(&setup->err,
                           "cannot open the gate's sockets, which need a kernel with netfilter");
    }

    return link == NAMESPACE_WITH_TAP ? open_tap(&fds[NAMESPACE_TAP], &setup->err) : RESULT_OK;
}

static bool setting_is(const char *path, const char *value)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct error ignored;

    return !result_failed(file_read(path, 64, &text, &ignored)) &&
           span_is(buffer_span(&text), value);
}

struct result namespace_explain_refusal(struct error *err)
{
    CLEANUP(buffer_free) struct buffer program = {0};
    struct path path = {.text = "keyweir"};
    struct error ignored;

    if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n")) {
        text_for_shell(&program,
                       span_of(result_failed(path_beside_program("keyweir", &path, &ignored))
                                   ? "keyweir"
                                   : path.text));
        return error_set(err,
                         "%s\nAppArmor keeps user namespaces from programs without a profile. "
                         "Install ours:\n  %s apparmor | sudo tee /etc/apparmor.d/keyweir && "
                         "sudo apparmor_parser -r /etc/apparmor.d/keyweir",
                         err->text, buffer_text(&program));
    }
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return error_set(err, "%s\nTo allow it: sudo sysctl kernel.unprivileged_userns_clone=1",
                         err->text);
    return error_set(err,
                     "%s\nkeyweir needs user namespaces: see that the sysctl "
                     "user.max_user_namespaces is above zero, and that a container around "
                     "keyweir allows them",
                     err->text);
}

struct result namespace_create(enum namespace_link link, int fds[NAMESPACE_FD_COUNT],
                               struct error *err)
{
    struct namespace_setup *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    AUTO_CLOSE int mapped = eventfd(0, EFD_CLOEXEC);

    if (shared == MAP_FAILED || mapped < 0)
        return error_no_memory(err);
    memset(shared->fds, -1, sizeof shared->fds);
    error_set(&shared->err, "the process that sets up the gate's namespace was killed");

    /* The child shares our descriptors, so what it opens stays with us. */
    const int flags = CLONE_NEWUSER | CLONE_NEWNET | CLONE_FILES | SIGCHLD;
    struct child child = {.pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL)};

    if (child.pid == 0)
        syscall(SYS_exit_group, result_failed(set_up_namespace(mapped, link, shared)));
    if (child.pid < 0)
        error_errno(&shared->err, "cannot make the gate's namespaces");
    /* Root maps everyone, for a wrapped command, whose namespace lies below this one. */
    if (child.pid < 0 || result_failed(id_map_process(child.pid, &shared->err)))
        shared->lacks_rights = true;
    if (child_is_running(&child) && (shared->lacks_rights || eventfd_write(mapped, 1) < 0))
        child_signal(&child, SIGKILL);

    bool made = child_is_running(&child) && child_wait(&child) == 0;
    bool lacks_rights = shared->lacks_rights;

    memcpy(fds, shared->fds, sizeof shared->fds);
    *err = shared->err;
    munmap(shared, sizeof *shared);
    return !made && lacks_rights ? namespace_explain_refusal(err) : result_from(made);
}

struct result namespace_create_user(int *fd, struct error *err)
{
    struct child child = {
        .pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL)};
    struct path path;

    /* The child only holds the namespace until it has been opened. */
    if (child.pid == 0) {
        poll(NULL, 0, MAP_TIMEOUT_MS);
        syscall(SYS_exit_group, 0);
    }
    *fd = -1;
    if (child.pid < 0)
        error_errno(err, "cannot make a user namespace");
    else if (!result_failed(id_map_process(child.pid, err)) &&
             !result_failed(path_format(&path, err, "/proc/%d/ns/user", child.pid)) &&
             (*fd = open(path.text, O_RDONLY | O_CLOEXEC)) < 0)
        error_errno(err, "cannot open %s", path.text);
    child_kill(&child);
    return *fd < 0 ? namespace_explain_refusal(err) : RESULT_OK;
}

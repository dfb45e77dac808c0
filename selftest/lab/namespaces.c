/* Creates the lab's user, mount and network namespaces, and the link between its two networks. */
#include "selftest/lab/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <sys/mount.h>

#include "base/cleanup.h"
#include "base/handover.h"
#include "base/helper.h"
#include "base/id_map.h"
#include "base/paths.h"
#include "netd/kernel/netlink.h"
#include "selftest/lab/hosts.h"
#include "supervisor/kernel/namespace.h"
#include "supervisor/kernel/routes.h"

#define SYSTEM_CONFIG_FOLDER "/etc/keyweir"

/* Only a process outside the new namespace can map all of root's ids into it, so a child writes the
 * maps. */
static struct result enter_user_namespace(struct error *err)
{
    pid_t self = getpid();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_CLOSE int own_end = ends[0];
    AUTO_CLOSE int its_end = ends[1];
    struct child mapper = {.pid = fork()};

    if (mapper.pid < 0)
        return error_errno(err, "cannot start a process");
    if (mapper.pid == 0) {
        fd_close(&own_end);
        _exit(result_failed(handover_wait(its_end, NULL)) ||
              result_failed(id_map_process(self, err)));
    }
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) < 0 ||
        result_failed(handover_send(own_end, -1)))
        return error_errno(err, "cannot make the lab's namespaces");
    return child_wait(&mapper) == 0 ? RESULT_OK
                                    : error_set(err, "cannot map users into the lab's namespace");
}

static struct result mount_own_folders(struct error *err)
{
    struct path program;

    TRY(helper_path(HELPER_KEYWEIR, &program, err));
    if (path_within(program.text, LAB_FOLDER))
        return error_usage(err, "the lab covers " LAB_FOLDER "; move keyweir out of it");
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("lab", LAB_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") < 0)
        return error_errno(err, "cannot mount the lab's folder on " LAB_FOLDER);
    /* A ceiling there would refuse the rules for the lab's own hosts. */
    if (mount("lab", SYSTEM_CONFIG_FOLDER, "tmpfs", MS_RDONLY, NULL) < 0 && errno != ENOENT)
        return error_errno(err, "cannot cover " SYSTEM_CONFIG_FOLDER " in the lab");
    return RESULT_OK;
}

int namespaces_socket(const struct lab_namespaces *namespaces, int namespace, int family, int type,
                      int protocol)
{
    AUTO_CLOSE int fd =
        setns(namespace, CLONE_NEWNET) < 0 ? -1 : socket(family, type | SOCK_CLOEXEC, protocol);

    return setns(namespaces->host, CLONE_NEWNET) < 0 ? -1 : fd_move(&fd);
}

static struct prefix prefix_of(const char *text)
{
    struct prefix prefix = {0};

    prefix_parse(span_of(text), &prefix);
    return prefix;
}

static struct result hold_address(int socket, const char *text)
{
    struct address address = prefix_of(text).address;
    size_t skipped = address_is_ipv4(address) ? IPV4_OFFSET : 0;
    union netlink_request request;
    struct rtmsg *route = netlink_begin(&request, RTM_NEWROUTE, NLM_F_CREATE, sizeof *route);

    *route = (struct rtmsg){.rtm_family = skipped ? AF_INET : AF_INET6,
                            .rtm_dst_len = (uint8_t)(ADDRESS_BITS - 8 * skipped),
                            .rtm_table = RT_TABLE_LOCAL,
                            .rtm_protocol = RTPROT_STATIC,
                            .rtm_scope = RT_SCOPE_HOST,
                            .rtm_type = RTN_LOCAL};
    mnl_attr_put(&request.header, RTA_DST, sizeof address.bytes - skipped, address.bytes + skipped);
    mnl_attr_put_u32(&request.header, RTA_OIF, if_nametoindex("lo"));
    return netlink_send(socket, netlink_bytes(&request));
}

/* The lab's host is linked to its internet as a sandbox is to its gate, so the same code sets up
 * the link. */
static struct result join(struct lab_namespaces *namespaces, struct error *err)
{
    static const char *const held[] = {SITE_IPV4,    BOUND_IPV4,   OTHER_IPV4,       SITE_IPV6,
                                       PRIVATE_IPV4, PRIVATE_IPV6, PRIVATE_BY_NAT64, NULL};
    struct link_addresses addresses = {
        .gateway = {prefix_of(RESOLVER_IPV4 "/24"), prefix_of(RESOLVER_IPV6 "/64")},
        .sandbox = {prefix_of(HOST_IPV4 "/24"), prefix_of(HOST_IPV6 "/64")}};
    AUTO_CLOSE int internet = -1;
    AUTO_CLOSE int host = -1;

    if (!netlink_open(&internet, NETLINK_ROUTE) || setns(namespaces->host, CLONE_NEWNET) < 0 ||
        !netlink_open(&host, NETLINK_ROUTE))
        return error_errno(err, "cannot reach the lab's routing tables");
    TRY(device_add_veth(internet, host, SANDBOX_DEVICE, err));
    TRY(routes_set_up_gate(internet, &addresses, err));
    TRY(routes_set_up_sandbox(host, &addresses, err));
    namespaces->lacks_ipv6 = addresses.lacks_ipv6;
    TEXTS_FOREACH (address, held)
        if (!(addresses.lacks_ipv6 && strchr(address, ':')) &&
            result_failed(hold_address(internet, address)))
            return error_errno(err, "cannot hold the address %s", address);
    return RESULT_OK;
}

static int open_own_network(void)
{
    return open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
}

struct result namespaces_seal(struct lab_namespaces *namespaces, struct error *err)
{
    /* This descriptor stays open. If the old mount namespace ended when this process left it,
     * /proc/self/exe would lose its path. */
    if (open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC) < 0)
        return error_errno(err, "cannot open this process's mount namespace");
    if (result_failed(enter_user_namespace(err)))
        return namespace_explain_refusal(err);
    if ((namespaces->host = open_own_network()) < 0 || unshare(CLONE_NEWNET) < 0 ||
        (namespaces->internet = open_own_network()) < 0) {
        error_errno(err, "cannot make the lab's second network");
        return namespace_explain_refusal(err);
    }
    TRY(mount_own_folders(err));
    return join(namespaces, err);
}

#include "supervisor/kernel/routes.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "ipc/stand_ins.h"
#include "netd/kernel/netlink.h"
#include "supervisor/kernel/listeners.h"

enum {
    GATE_TABLE = 100,
    CREATE = NLM_F_CREATE | NLM_F_EXCL,
    LINK_POLL_US = 100,
    LINK_POLLS_MAX = 20000,
};

struct link_addresses link_addresses_in(const struct prefix stand_ins[2])
{
    /* A service manager can forbid these sockets on a kernel that has IPv6. */
    AUTO_CLOSE int probe = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct link_addresses addresses = {.lacks_ipv6 = probe < 0 && errno == EAFNOSUPPORT};

    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        struct address first = prefix_first(stand_ins[family]);

        addresses.gateway[family] = (struct prefix){
            .address = address_plus(first, LINK_GATEWAY_OFFSET), .bits = LINK_PREFIX_BITS};
        addresses.sandbox[family] = (struct prefix){
            .address = address_plus(first, LINK_SANDBOX_OFFSET), .bits = LINK_PREFIX_BITS};
    }
    return addresses;
}

static uint8_t family_of(struct address address)
{
    return address_is_ipv4(address) ? AF_INET : AF_INET6;
}

static void put_address(union netlink_request *request, uint16_t type, struct address address)
{
    size_t skipped = address_is_ipv4(address) ? IPV4_OFFSET : 0;

    mnl_attr_put(&request->header, type, sizeof address.bytes - skipped, address.bytes + skipped);
}

static struct result add_address(int socket, int index, struct prefix prefix)
{
    union netlink_request request;
    struct ifaddrmsg *address = netlink_begin(&request, RTM_NEWADDR, CREATE, sizeof *address);

    *address = (struct ifaddrmsg){
        .ifa_family = family_of(prefix.address),
        .ifa_prefixlen = prefix.bits - (address_is_ipv4(prefix.address) ? IPV4_MAPPED_BITS : 0),
        .ifa_flags = IFA_F_NODAD,
        .ifa_index = (uint32_t)index,
    };
    put_address(&request, IFA_LOCAL, prefix.address);
    put_address(&request, IFA_ADDRESS, prefix.address);
    return netlink_send(socket, netlink_bytes(&request));
}

static struct address link_local_like(struct address address)
{
    memcpy(address.bytes, (uint8_t[8]){0xfe, 0x80}, 8);
    return address;
}

/* The kernel's own would appear a second or two later, and browsers fail what they are loading
 * when an address appears. It has no route to others, each of which would take an entry in the
 * table of neighbours that all namespaces share. */
static struct result add_link_local(int socket, int index, struct address like)
{
    return add_address(socket, index,
                       (struct prefix){.address = link_local_like(like), .bits = ADDRESS_BITS});
}

static bool link_is_announced(int socket)
{
    struct net_device device;

    return device_read(socket, SANDBOX_DEVICE, &device) && device.is_announced;
}

/* An address gets its local route right after it is announced. */
static bool address_is_announced(int socket, int index, struct address address)
{
    union netlink_request message;
    struct rtmsg *route = netlink_begin(&message, RTM_GETROUTE, 0, sizeof *route);

    route->rtm_family = AF_INET6;
    put_address(&message, RTA_DST, address);
    mnl_attr_put_u32(&message.header, RTA_OIF, (uint32_t)index);
    return !result_failed(netlink_ask(socket, &message)) && route->rtm_type == RTN_LOCAL;
}

/* The kernel announces each a moment after it was set up, which would be such a change too. */
static bool is_announced(int socket, int index, const struct link_addresses *addresses)
{
    struct address own = addresses->sandbox[FAMILY_IPV6].address;

    return link_is_announced(socket) &&
           (addresses->lacks_ipv6 || (address_is_announced(socket, index, own) &&
                                      address_is_announced(socket, index, link_local_like(own))));
}

static struct result set_up_device(int socket, const char *name, const struct prefix own[2],
                                   bool *lacks_ipv6, int *index)
{
    struct net_device device;

    if (!device_read(socket, name, &device))
        return RESULT_FAILED;
    *index = device.index;
    TRY(device_set_state(socket, LOOPBACK_INDEX, DEVICE_UP));
    TRY(device_keep_quiet(socket, *index));
    if (!*lacks_ipv6 && result_failed(add_link_local(socket, *index, own[FAMILY_IPV6].address))) {
        /* The first means that disable_ipv6 is set, the second that the kernel has no IPv6. */
        *lacks_ipv6 = errno == EACCES || errno == EOPNOTSUPP;
        TRY(result_from(*lacks_ipv6));
    }
    TRY(device_set_state(socket, *index, DEVICE_UP));
    TRY(add_address(socket, *index, own[FAMILY_IPV4]));
    return *lacks_ipv6 ? RESULT_OK : add_address(socket, *index, own[FAMILY_IPV6]);
}

/* The rule names the device, because the kernel also routes with a packet's mark to check its
 * source (src_valid_mark) and to answer it (fwmark_reflect, tcp_fwmark_accept). */
static struct result deliver_marked(int socket, uint8_t family)
{
    union netlink_request request;
    struct fib_rule_hdr *rule = netlink_begin(&request, RTM_NEWRULE, CREATE, sizeof *rule);

    *rule = (struct fib_rule_hdr){.family = family, .table = GATE_TABLE, .action = FR_ACT_TO_TBL};
    mnl_attr_put_u32(&request.header, FRA_FWMARK, MARK_FOR_GATE);
    mnl_attr_put_strz(&request.header, FRA_IIFNAME, GATE_DEVICE);
    TRY(netlink_send(socket, netlink_bytes(&request)));

    struct rtmsg *route = netlink_begin(&request, RTM_NEWROUTE, CREATE, sizeof *route);

    *route = (struct rtmsg){.rtm_family = family,
                            .rtm_table = GATE_TABLE,
                            .rtm_protocol = RTPROT_STATIC,
                            .rtm_scope = RT_SCOPE_HOST,
                            .rtm_type = RTN_LOCAL};
    mnl_attr_put_u32(&request.header, RTA_OIF, LOOPBACK_INDEX);
    return netlink_send(socket, netlink_bytes(&request));
}

static struct result add_default_route(int socket, int index, struct address gateway)
{
    union netlink_request request;
    struct rtmsg *route = netlink_begin(&request, RTM_NEWROUTE, CREATE, sizeof *route);

    *route = (struct rtmsg){.rtm_family = family_of(gateway),
                            .rtm_table = RT_TABLE_MAIN,
                            .rtm_protocol = RTPROT_STATIC,
                            .rtm_type = RTN_UNICAST};
    mnl_attr_put_u32(&request.header, RTA_OIF, (uint32_t)index);
    put_address(&request, RTA_GATEWAY, gateway);
    return netlink_send(socket, netlink_bytes(&request));
}

struct result routes_set_up_gate(int socket, struct link_addresses *addresses, struct error *err)
{
    int index;

    /* Each sender that we answer takes an entry among the neighbours, so strangers get no ARP. */
    if (result_failed(set_up_device(socket, GATE_DEVICE, addresses->gateway, &addresses->lacks_ipv6,
                                    &index)) ||
        result_failed(device_ignore_strangers(socket, index)) ||
        result_failed(deliver_marked(socket, AF_INET)) ||
        (!addresses->lacks_ipv6 && result_failed(deliver_marked(socket, AF_INET6))))
        return error_errno(err, "cannot set up the gate's addresses and routes");
    return RESULT_OK;
}

struct result routes_set_up_sandbox(int socket, struct link_addresses *addresses, struct error *err)
{
    int index;

    if (result_failed(set_up_device(socket, SANDBOX_DEVICE, addresses->sandbox,
                                    &addresses->lacks_ipv6, &index)))
        return error_errno(err, "cannot set up the sandbox's addresses");
    for (int i = 0; i < LINK_POLLS_MAX && !is_announced(socket, index, addresses); i++)
        usleep(LINK_POLL_US);
    if (result_failed(add_default_route(socket, index, addresses->gateway[FAMILY_IPV4].address)) ||
        (!addresses->lacks_ipv6 &&
         result_failed(add_default_route(socket, index, addresses->gateway[FAMILY_IPV6].address))))
        return error_errno(err, "cannot set up the sandbox's routes");
    return RESULT_OK;
}

#include "supervisor/kernel/devices.h"

#include <errno.h>
#include <linux/if.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <sys/ioctl.h>

#include "base/texts.h"
#include "netd/kernel/netlink.h"

#define HARDWARE_PREFIX "\x02\x6b\x77\x00\x00"

enum {
    /* With the same index as its peer, the kernel would take up to a second to call a link up. */
    GATE_DEVICE_INDEX = 1 << 30,
    ARP_ONLY_OWN_SUBNET = 2,
};

static void read_attribute(struct span attributes, uint16_t type, void *value, size_t size)
{
    const struct nlattr *attribute = netlink_find(attributes, type, size);

    if (attribute)
        memcpy(value, mnl_attr_get_payload(attribute), size);
}

static struct net_device device_in(const struct nlmsghdr *message)
{
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
    struct span attributes = netlink_attributes(message, sizeof *link);
    struct span name = netlink_value(netlink_find(attributes, IFLA_IFNAME, 1));
    struct net_device device = {.index = link->ifi_index, .is_up = link->ifi_flags & IFF_UP};
    struct rtnl_link_stats64 counts = {0};
    uint8_t state = 0;
    uint8_t carrier = 0;
    uint32_t lower = 0;

    span_to_string(span_split(&name, '\0'), device.name, sizeof device.name);
    device.is_ours = span_starts_with(
        netlink_value(netlink_find(attributes, IFLA_ADDRESS, ETH_ALEN)), SPAN(HARDWARE_PREFIX));
    read_attribute(attributes, IFLA_OPERSTATE, &state, sizeof state);
    read_attribute(attributes, IFLA_CARRIER, &carrier, sizeof carrier);
    read_attribute(attributes, IFLA_CARRIER_UP_COUNT, &device.carrier_ups, sizeof(uint32_t));
    read_attribute(attributes, IFLA_STATS64, &counts,
                   offsetof(struct rtnl_link_stats64, rx_errors));
    read_attribute(attributes, IFLA_LINK, &lower, sizeof lower);
    device.is_stacked = netlink_find(attributes, IFLA_MASTER, 0) ||
                        (lower && !netlink_find(attributes, IFLA_LINK_NETNSID, 0));
    device.is_announced = state == IF_OPER_UP;
    device.has_carrier = carrier;
    device.bytes_sent = counts.tx_bytes;
    return device;
}

bool device_read(int socket, const char *name, struct net_device *device)
{
    union netlink_request message;

    *device = (struct net_device){0};
    netlink_begin(&message, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(&message.header, IFLA_IFNAME, name);
    if (result_failed(netlink_ask(socket, &message)) || message.header.nlmsg_len > sizeof message)
        return false;
    *device = device_in(&message.header);
    return true;
}

static int note_exit(const struct nlmsghdr *message, void *list)
{
    /* Once their modules are loaded, every namespace has these, and they cannot be removed. */
    static const char *const idle_tunnels[] = {"sit0",     "tunl0",   "ip6tnl0", "gre0",
                                               "gretap0",  "erspan0", "ip6gre0", "ip_vti0",
                                               "ip6_vti0", NULL};
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
    struct net_device device = device_in(message);

    if (!(link->ifi_flags & IFF_LOOPBACK) &&
        (device.is_up || !texts_contain(idle_tunnels, span_of(device.name))))
        buffer_add(list, span_bytes(&device, sizeof device));
    return MNL_CB_OK;
}

struct result devices_list_exits(int socket, struct buffer *list)
{
    union netlink_request request;

    netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
    TRY(netlink_list(socket, &request, note_exit, list));
    return result_from(!list->failed);
}

struct result device_find_exit(int socket, struct net_device *device)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    *device = (struct net_device){0};
    TRY(devices_list_exits(socket, &list));
    if (list.len)
        memcpy(device, list.data + list.len - sizeof *device, sizeof *device);
    return RESULT_OK;
}

static struct ifinfomsg *begin_change(union netlink_request *request, uint16_t flags, int index)
{
    struct ifinfomsg *link = netlink_begin(request, RTM_NEWLINK, flags, sizeof *link);

    link->ifi_index = index;
    return link;
}

struct result device_set_state(int socket, int index, enum net_device_state state)
{
    union netlink_request request;
    struct ifinfomsg *link = begin_change(&request, 0, index);

    link->ifi_change = IFF_UP;
    link->ifi_flags = state == DEVICE_UP ? IFF_UP : 0;
    return netlink_send(socket, netlink_bytes(&request));
}

static void put_role(struct nlmsghdr *header, enum device_role role)
{
    uint8_t address[ETH_ALEN] = HARDWARE_PREFIX;

    address[ETH_ALEN - 1] = role;
    mnl_attr_put(header, IFLA_ADDRESS, sizeof address, address);
}

struct result device_set_role(int socket, int index, enum device_role role)
{
    union netlink_request request;

    begin_change(&request, 0, index);
    put_role(&request.header, role);
    return netlink_send(socket, netlink_bytes(&request));
}

struct result device_keep_quiet(int socket, int index)
{
    union netlink_request request;

    begin_change(&request, 0, index);

    struct nlattr *families = mnl_attr_nest_start(&request.header, IFLA_AF_SPEC);
    struct nlattr *ipv6 = mnl_attr_nest_start(&request.header, AF_INET6);

    mnl_attr_put_u8(&request.header, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(&request.header, ipv6);
    mnl_attr_nest_end(&request.header, families);
    /* A kernel without IPv6 is quiet as it is. */
    return result_from(!result_failed(netlink_send(socket, netlink_bytes(&request))) ||
                       errno == EAFNOSUPPORT);
}

struct result device_ignore_strangers(int socket, int index)
{
    union netlink_request request;

    begin_change(&request, 0, index);

    struct nlattr *families = mnl_attr_nest_start(&request.header, IFLA_AF_SPEC);
    struct nlattr *ipv4 = mnl_attr_nest_start(&request.header, AF_INET);
    struct nlattr *settings = mnl_attr_nest_start(&request.header, IFLA_INET_CONF);

    mnl_attr_put_u32(&request.header, IPV4_DEVCONF_ARP_IGNORE, ARP_ONLY_OWN_SUBNET);
    mnl_attr_nest_end(&request.header, settings);
    mnl_attr_nest_end(&request.header, ipv4);
    mnl_attr_nest_end(&request.header, families);
    return netlink_send(socket, netlink_bytes(&request));
}

/* It may have gone already. */
void device_remove(int socket, const char *name)
{
    union netlink_request request;

    netlink_begin(&request, RTM_DELLINK, 0, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(&request.header, IFLA_IFNAME, name);
    if (result_failed(netlink_send(socket, netlink_bytes(&request))))
        return;
}

struct result device_add_veth(int socket, int other, const char *peer, struct error *err)
{
    AUTO_CLOSE int namespace = ioctl(other, SIOCGSKNS);
    union netlink_request request;
    struct nlmsghdr *header = &request.header;

    if (namespace < 0)
        return error_errno(err, "cannot open the sandbox's network namespace");
    begin_change(&request, NLM_F_CREATE | NLM_F_EXCL, GATE_DEVICE_INDEX);
    mnl_attr_put_strz(header, IFLA_IFNAME, GATE_DEVICE);
    put_role(header, DEVICE_OF_GATE);

    struct nlattr *info = mnl_attr_nest_start(header, IFLA_LINKINFO);

    mnl_attr_put_strz(header, IFLA_INFO_KIND, "veth");

    struct nlattr *data = mnl_attr_nest_start(header, IFLA_INFO_DATA);
    struct nlattr *other_end = mnl_attr_nest_start(header, VETH_INFO_PEER);

    mnl_nlmsg_put_extra_header(header, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(header, IFLA_IFNAME, peer);
    put_role(header, DEVICE_OF_SANDBOX);
    mnl_attr_put_u32(header, IFLA_NET_NS_FD, (uint32_t) namespace);
    mnl_attr_nest_end(header, other_end);
    mnl_attr_nest_end(header, data);
    mnl_attr_nest_end(header, info);
    if (result_failed(netlink_send(socket, netlink_bytes(&request))))
        return error_errno(err, "cannot make a veth pair (the kernel needs its veth module)");
    return RESULT_OK;
}

#include "netd/kernel/conntrack.h"

#include <linux/netfilter/nfnetlink_conntrack.h>

#include "netd/kernel/netlink.h"

static void put_tuple(struct nlmsghdr *header, struct endpoint from, struct endpoint to)
{
    bool ipv4 = address_is_ipv4(from.address);
    size_t skipped = ipv4 ? IPV4_OFFSET : 0;
    size_t size = sizeof from.address.bytes - skipped;
    struct nlattr *part = mnl_attr_nest_start(header, CTA_TUPLE_IP);

    mnl_attr_put(header, ipv4 ? CTA_IP_V4_SRC : CTA_IP_V6_SRC, size, from.address.bytes + skipped);
    mnl_attr_put(header, ipv4 ? CTA_IP_V4_DST : CTA_IP_V6_DST, size, to.address.bytes + skipped);
    mnl_attr_nest_end(header, part);
    part = mnl_attr_nest_start(header, CTA_TUPLE_PROTO);
    mnl_attr_put_u8(header, CTA_PROTO_NUM, IPPROTO_UDP);
    mnl_attr_put_u16(header, CTA_PROTO_SRC_PORT, htons(from.port));
    mnl_attr_put_u16(header, CTA_PROTO_DST_PORT, htons(to.port));
    mnl_attr_nest_end(header, part);
}

static struct span inside(struct span attributes, uint16_t type, size_t size)
{
    return netlink_value(netlink_find(attributes, type, size));
}

bool conntrack_destination(int socket, struct endpoint client, struct endpoint local,
                           struct endpoint *wanted)
{
    bool ipv4 = address_is_ipv4(client.address);
    size_t size = sizeof wanted->address.bytes - (ipv4 ? IPV4_OFFSET : 0);
    union netlink_request message;
    struct nfgenmsg *family =
        netlink_begin(&message, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET, 0, sizeof *family);
    struct nlattr *reply = mnl_attr_nest_start(&message.header, CTA_TUPLE_REPLY);

    family->nfgen_family = ipv4 ? AF_INET : AF_INET6;
    put_tuple(&message.header, local, client);
    mnl_attr_nest_end(&message.header, reply);
    if (result_failed(netlink_ask(socket, &message)))
        return false;

    struct span original =
        inside(netlink_attributes(&message.header, sizeof *family), CTA_TUPLE_ORIG, 0);
    struct span address =
        inside(inside(original, CTA_TUPLE_IP, 0), ipv4 ? CTA_IP_V4_DST : CTA_IP_V6_DST, size);
    struct span port = inside(inside(original, CTA_TUPLE_PROTO, 0), CTA_PROTO_DST_PORT, 2);

    if (!address.len || !port.len)
        return false;
    *wanted =
        (struct endpoint){.address = address_from_ipv4(address.data),
                          .port = (uint16_t)((uint8_t)port.data[0] << 8 | (uint8_t)port.data[1])};
    if (!ipv4)
        memcpy(wanted->address.bytes, address.data, size);
    return true;
}

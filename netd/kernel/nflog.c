#include "netd/kernel/nflog.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include <linux/netfilter.h>

#include "base/cursor.h"
#include "netd/kernel/netlink.h"

enum {
    COPIED_BYTES = 96,
    READS_PER_TURN = 256,
    READS_TO_DRAIN = 64 * READS_PER_TURN,
    FRAGMENT_OFFSET_MASK = 0x1fff,
};

struct result nflog_listen(int socket, uint16_t group, struct error *err)
{
    union netlink_request request;
    struct nfgenmsg *family =
        netlink_begin(&request, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0, sizeof *family);
    struct nfulnl_msg_config_cmd command = {NFULNL_CFG_CMD_BIND};
    struct nfulnl_msg_config_mode mode = {.copy_range = htonl(COPIED_BYTES),
                                          .copy_mode = NFULNL_COPY_PACKET};

    family->res_id = htons(group);
    mnl_attr_put(&request.header, NFULA_CFG_CMD, sizeof command, &command);
    mnl_attr_put(&request.header, NFULA_CFG_MODE, sizeof mode, &mode);
    mnl_attr_put_u32(&request.header, NFULA_CFG_QTHRESH, htonl(1)); /* no waiting for more */
    if (!result_failed(netlink_send(socket, netlink_bytes(&request))))
        return RESULT_OK;
    /* The group has one listener, which also keeps two sidecars out of one namespace. */
    return error_errno(err, "cannot listen for refused packets (%s)",
                       errno == EPERM || errno == EBUSY
                           ? "another sidecar gates this namespace, or NET_ADMIN is missing"
                           : "the kernel needs nfnetlink_log");
}

/* `bytes` start at the IP header. */
static struct logged_packet logged_packet_parse(struct span bytes)
{
    struct logged_packet packet = {0};
    struct cursor in = cursor_over(bytes);
    uint8_t first = cursor_u8(&in);
    bool has_ports = true;

    cursor_take(&in, 5);
    if (first >> 4 == 4) {
        uint8_t ipv4[4];

        has_ports = (cursor_u16(&in) & FRAGMENT_OFFSET_MASK) == 0;
        cursor_u8(&in);
        packet.protocol = cursor_u8(&in);
        cursor_take(&in, 2);
        cursor_copy(&in, ipv4, sizeof ipv4);
        packet.source = address_from_ipv4(ipv4);
        cursor_copy(&in, ipv4, sizeof ipv4);
        packet.destination.address = address_from_ipv4(ipv4);
        in = cursor_over(span_after(bytes, (size_t)(first & 15) * 4));
    } else {
        packet.protocol = cursor_u8(&in);
        cursor_take(&in, 1);
        cursor_copy(&in, &packet.source, sizeof(struct address));
        cursor_copy(&in, &packet.destination.address, sizeof(struct address));
    }
    if (!has_ports || (packet.protocol != IPPROTO_TCP && packet.protocol != IPPROTO_UDP))
        return packet;
    cursor_u16(&in);
    packet.destination.port = cursor_u16(&in);
    cursor_take(&in, 9);
    packet.is_straggler = packet.protocol == IPPROTO_TCP && !(cursor_u8(&in) & TH_SYN);
    return packet;
}

static struct logged_packet frame_parse(struct span bytes)
{
    struct cursor in = cursor_over(span_after(bytes, 2 * ETH_ALEN));
    uint16_t type = cursor_u16(&in);
    struct logged_packet packet = {0};

    if (type == ETH_P_IP || type == ETH_P_IPV6)
        packet = logged_packet_parse(in.rest);
    packet.is_frame = true;
    return packet;
}

const char *logged_protocol(const struct logged_packet *packet, char number[sizeof "255"])
{
    switch (packet->protocol) {
    case IPPROTO_TCP:
        return "tcp";
    case IPPROTO_UDP:
        return "udp";
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
        return "icmp";
    default:
        snprintf(number, sizeof "255", "%u", packet->protocol);
        return number;
    }
}

void nflog_read(int socket, void (*visit)(const struct logged_packet *packet, void *context),
                void *context, enum nflog_amount amount)
{
    union netlink_request reply;

    for (int i = 0; i < (amount == NFLOG_DRAIN ? READS_TO_DRAIN : READS_PER_TURN); i++) {
        int len = (int)recv(socket, &reply, sizeof reply, MSG_DONTWAIT);

        if (len < 0 && errno != ENOBUFS)
            return;
        if (len < 0)
            visit(&(struct logged_packet){.is_loss = true}, context);
        for (const struct nlmsghdr *message = &reply.header; mnl_nlmsg_ok(message, len);
             message = mnl_nlmsg_next(message, &len)) {
            const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
            struct span payload = netlink_value(
                netlink_find(netlink_attributes(message, sizeof *header), NFULA_PAYLOAD, 0));
            struct logged_packet packet = payload.len && header->nfgen_family == NFPROTO_NETDEV
                                              ? frame_parse(payload)
                                              : logged_packet_parse(payload);

            if (payload.len)
                visit(&packet, context);
        }
    }
}

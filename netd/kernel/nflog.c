#include "netd/kernel/nflog.h"

#include <errno.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/tcp.h>

#include "base/cursor.h"
#include "netd/kernel/netlink.h"
#include "netd/kernel/ruleset.h"

enum {
    COPIED_BYTES = 96,
    READS_PER_TURN = 256,
    FRAGMENT_OFFSET_MASK = 0x1fff,
};

struct result nflog_listen(int socket, struct error *err)
{
    union netlink_request request;
    struct nfgenmsg *group =
        netlink_begin(&request, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0, sizeof *group);
    struct nfulnl_msg_config_cmd command = {NFULNL_CFG_CMD_BIND};
    struct nfulnl_msg_config_mode mode = {htonl(COPIED_BYTES), NFULNL_COPY_PACKET};

    group->res_id = htons(NFLOG_GROUP);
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
static struct refused_packet refused_packet_parse(struct span bytes)
{
    struct refused_packet packet = {0};
    struct cursor in = cursor_over(bytes);
    uint8_t first = cursor_u8(&in);
    bool has_ports = true;

    cursor_take(&in, 5);
    if (first >> 4 == 4) {
        uint8_t ipv4[4];

        has_ports = (cursor_u16(&in) & FRAGMENT_OFFSET_MASK) == 0;
        cursor_u8(&in);
        packet.protocol = cursor_u8(&in);
        cursor_take(&in, 2 + sizeof ipv4);
        cursor_copy(&in, ipv4, sizeof ipv4);
        packet.destination.address = address_from_ipv4(ipv4);
        in = cursor_over(span_after(bytes, (size_t)(first & 15) * 4));
    } else {
        packet.protocol = cursor_u8(&in);
        cursor_take(&in, 1 + sizeof(struct address));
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

static int find_payload(const struct nlattr *attribute, void *payload)
{
    if (mnl_attr_get_type(attribute) == NFULA_PAYLOAD)
        *(struct span *)payload =
            span_bytes(mnl_attr_get_payload(attribute), mnl_attr_get_payload_len(attribute));
    return MNL_CB_OK;
}

bool nflog_read(int socket, void (*visit)(const struct refused_packet *packet, void *context),
                void *context)
{
    union netlink_request reply;

    for (int i = 0; i < READS_PER_TURN; i++) {
        int len = (int)recv(socket, &reply, sizeof reply, MSG_DONTWAIT);

        if (len < 0 && errno != ENOBUFS)
            return false;
        if (len < 0)
            visit(&(struct refused_packet){.is_loss = true}, context);
        for (const struct nlmsghdr *message = &reply.header; mnl_nlmsg_ok(message, len);
             message = mnl_nlmsg_next(message, &len)) {
            struct span payload = {0};

            mnl_attr_parse(message, sizeof(struct nfgenmsg), find_payload, &payload);

            struct refused_packet packet = refused_packet_parse(payload);

            if (payload.len)
                visit(&packet, context);
        }
    }
    return true;
}

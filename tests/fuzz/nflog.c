/* A packet that the filter has refused, as NFLOG reports it. netd must read from it what the
 * system's own structs read, and nothing that lies beyond its end.
 *
 * The first byte chooses between an IP packet and an Ethernet frame. The rest is that packet. */
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "netd/kernel/netlink.h"
#include "netd/kernel/nflog.h"
#include "tests/fuzz/fuzz.h"

enum {
    PACKET_MAX = 256,
    NEXT_ATTRIBUTE_SIZE = 128,
};

struct visits {
    struct logged_packet packet;
    size_t count;
};

static int sockets[2];

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    require(socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets) == 0);
    return 0;
}

static void note_visit(const struct logged_packet *packet, void *context)
{
    struct visits *visits = context;

    visits->packet = *packet;
    visits->count++;
}

/* In the message, an attribute that is full of `filler` follows the packet. */
static struct logged_packet report_packet(struct span bytes, bool is_frame, uint8_t filler)
{
    union netlink_request message;
    struct nfgenmsg *header =
        netlink_begin(&message, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET, 0, sizeof *header);
    uint8_t next_attribute[NEXT_ATTRIBUTE_SIZE];
    struct visits visits = {0};

    header->nfgen_family = is_frame ? NFPROTO_NETDEV : NFPROTO_INET;
    memset(next_attribute, filler, sizeof next_attribute);
    mnl_attr_put(&message.header, NFULA_PAYLOAD, bytes.len, bytes.data);
    mnl_attr_put(&message.header, NFULA_PREFIX, sizeof next_attribute, next_attribute);
    require(write(sockets[1], &message, message.header.nlmsg_len) > 0);
    nflog_read(sockets[0], note_visit, &visits, NFLOG_ONE_TURN);
    require(visits.count == 1);
    return visits.packet;
}

static bool is_same(const struct logged_packet *a, const struct logged_packet *b)
{
    return address_equal(a->source, b->source) &&
           address_equal(a->destination.address, b->destination.address) &&
           a->destination.port == b->destination.port && a->protocol == b->protocol &&
           a->is_straggler == b->is_straggler;
}

/* False if `bytes` are too few for the header. */
static bool copy_header(struct span bytes, void *header, size_t size)
{
    struct cursor in = cursor_over(bytes);

    cursor_copy(&in, header, size);
    return !in.failed;
}

static void check_transport(const struct logged_packet *packet, struct span bytes)
{
    struct tcphdr tcp = {0};

    if (packet->protocol != IPPROTO_TCP && packet->protocol != IPPROTO_UDP)
        require(packet->destination.port == 0);
    else if (copy_header(bytes, &tcp, offsetof(struct tcphdr, th_seq))) /* UDP starts alike */
        require(packet->destination.port == ntohs(tcp.th_dport));

    if (packet->protocol != IPPROTO_TCP)
        require(!packet->is_straggler);
    else if (copy_header(bytes, &tcp, sizeof tcp))
        require(packet->is_straggler == !(tcp.th_flags & TH_SYN));
}

static void check_ip(const struct logged_packet *packet, struct span bytes)
{
    struct ip v4;
    struct ip6_hdr v6;

    if (copy_header(bytes, &v4, sizeof v4) && v4.ip_v == 4) {
        require(packet->protocol == v4.ip_p);
        require(address_equal(packet->source, address_from_ipv4(&v4.ip_src)));
        require(address_equal(packet->destination.address, address_from_ipv4(&v4.ip_dst)));
        if (ntohs(v4.ip_off) & IP_OFFMASK)
            require(packet->destination.port == 0 && !packet->is_straggler);
        else
            check_transport(packet, span_after(bytes, 4 * (size_t)v4.ip_hl));
    } else if (copy_header(bytes, &v6, sizeof v6) && v6.ip6_vfc >> 4 == 6) {
        require(packet->protocol == v6.ip6_nxt);
        require(memcmp(&packet->source, &v6.ip6_src, sizeof v6.ip6_src) == 0);
        require(memcmp(&packet->destination.address, &v6.ip6_dst, sizeof v6.ip6_dst) == 0);
        check_transport(packet, span_after(bytes, sizeof v6));
    }
}

static void check_frame(const struct logged_packet *packet, struct span bytes)
{
    struct ether_header ethernet;

    if (copy_header(bytes, &ethernet, sizeof ethernet) &&
        (ethernet.ether_type == htons(ETHERTYPE_IP) ||
         ethernet.ether_type == htons(ETHERTYPE_IPV6)))
        check_ip(packet, span_after(bytes, sizeof ethernet));
    else
        require(is_same(packet, &(struct logged_packet){0}));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(span_bytes(data, size));
    bool is_frame = cursor_u8(&in) % 2;
    struct span bytes = span_first(in.rest, PACKET_MAX);

    if (!bytes.len)
        return 0;

    struct logged_packet packet = report_packet(bytes, is_frame, 0x00);
    struct logged_packet again = report_packet(bytes, is_frame, 0xff);

    require(is_same(&packet, &again));
    require(packet.is_frame == is_frame && !packet.is_loss);
    if (is_frame)
        check_frame(&packet, bytes);
    else
        check_ip(&packet, bytes);
    return 0;
}

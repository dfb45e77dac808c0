/* Reads a packet socket, and counts the packets that start a lookup, a connection or a ping. */
#include "selftest/lab/witness.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/cursor.h"
#include "selftest/lab/hosts.h"

enum {
    HEADERS_SIZE_MAX = 128,
    QUEUE_SIZE = 4 << 20,
};

int witness_open(void)
{
    int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, htons(ETH_P_ALL));

    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){QUEUE_SIZE}, sizeof(int));
    return fd;
}

/* Returns the protocol, and leaves `in` at its header. */
static uint8_t take_ipv4(struct cursor *in, struct address *destination)
{
    struct iphdr header;

    cursor_copy(in, &header, sizeof header);
    cursor_take(in, 4 * header.ihl - sizeof header);
    *destination = address_from_ipv4(&header.daddr);
    return header.protocol;
}

static uint8_t take_ipv6(struct cursor *in, struct address *destination)
{
    cursor_take(in, 6);

    uint8_t protocol = cursor_u8(in);

    cursor_take(in, 1 + sizeof *destination);
    cursor_copy(in, destination, sizeof *destination);
    return protocol;
}

/* Any other packet continues a connection that was already counted, or is the kernel's own link
 * traffic. */
static bool starts_something(uint8_t protocol, struct cursor in)
{
    struct tcphdr tcp;

    switch (protocol) {
    case IPPROTO_TCP:
        cursor_copy(&in, &tcp, sizeof tcp);
        return tcp.syn && !tcp.ack;
    case IPPROTO_ICMP:
        return cursor_u8(&in) != ICMP_DEST_UNREACH;
    case IPPROTO_ICMPV6:
        return cursor_u8(&in) == ICMP6_ECHO_REQUEST;
    default:
        return protocol != IPPROTO_HOPOPTS; /* a multicast report starts with this header */
    }
}

static void count(struct span packet, bool is_ipv4, struct packet_counts *packets)
{
    struct cursor in = cursor_over(packet);
    struct endpoint to = {0};
    uint8_t protocol = is_ipv4 ? take_ipv4(&in, &to.address) : take_ipv6(&in, &to.address);

    if (!starts_something(protocol, in))
        return;
    if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP)
        to.port = (uint16_t)cursor_u32(&in);
    if (to.port == LAB_PORT_DNS && strcmp(address_text(to.address).text, RESOLVER_IPV4) == 0)
        packets->queries++;
    else if (packets->others++ == 0)
        packets->first_other = to;
}

void witness_read(int socket, struct packet_counts *packets)
{
    char bytes[HEADERS_SIZE_MAX];
    struct sockaddr_ll link = {0};
    struct tpacket_stats statistics = {0};
    ssize_t len;

    while ((len = recvfrom(socket, bytes, sizeof bytes, 0, (struct sockaddr *)&link,
                           &(socklen_t){sizeof link})) >= 0) {
        uint16_t type = ntohs(link.sll_protocol);

        if (link.sll_pkttype == PACKET_OUTGOING && (type == ETH_P_IP || type == ETH_P_IPV6))
            count(span_bytes(bytes, (size_t)len), type == ETH_P_IP, packets);
    }
    packets->has_gap |= getsockopt(socket, SOL_PACKET, PACKET_STATISTICS, &statistics,
                                   &(socklen_t){sizeof statistics}) < 0 ||
                        statistics.tp_drops;
}

/* Sends and receives UDP in batches, with the local address in a control message. */
#include "base/datagram.h"

#include <errno.h>
#include <sys/socket.h>

/* What a struct msghdr points to. */
struct datagram_parts {
    union socket_address peer;
    struct iovec bytes;
    union {
        size_t alignment;
        char bytes[2 * CMSG_SPACE(sizeof(struct sockaddr_in6))];
    } control;
};

bool datagram_want_destinations(int fd)
{
    const int on = 1;

    /* An IPv4 socket does not know the IPv6 option. */
    return setsockopt(fd, IPPROTO_IP, IP_RECVORIGDSTADDR, &on, sizeof on) == 0 &&
           (setsockopt(fd, IPPROTO_IPV6, IPV6_RECVORIGDSTADDR, &on, sizeof on) == 0 ||
            errno == ENOPROTOOPT);
}

static bool find_destination(struct msghdr *message, struct endpoint *to)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part))
        if (part->cmsg_type ==
                (part->cmsg_level == IPPROTO_IP ? IP_ORIGDSTADDR : IPV6_ORIGDSTADDR) &&
            endpoint_from_socket((struct sockaddr *)CMSG_DATA(part), to))
            return true;
    return false;
}

size_t datagrams_receive(int fd, struct datagram *datagrams, size_t count)
{
    struct datagram_parts parts[DATAGRAM_BATCH_MAX];
    struct mmsghdr messages[DATAGRAM_BATCH_MAX];
    size_t filled = 0;

    for (size_t i = 0; i < count; i++) {
        struct datagram_parts *own = &parts[i];

        own->bytes = (struct iovec){.iov_base = datagrams[i].bytes, .iov_len = datagrams[i].len};
        messages[i].msg_hdr = (struct msghdr){.msg_name = &own->peer,
                                              .msg_namelen = sizeof own->peer,
                                              .msg_iov = &own->bytes,
                                              .msg_iovlen = 1,
                                              .msg_control = &own->control,
                                              .msg_controllen = sizeof own->control};
    }

    int received = recvmmsg(fd, messages, (unsigned)count, MSG_DONTWAIT, NULL);

    for (int i = 0; i < received; i++) {
        struct datagram *datagram = &datagrams[filled];

        *datagram = (struct datagram){.bytes = parts[i].bytes.iov_base, .len = messages[i].msg_len};
        filled += endpoint_from_socket(&parts[i].peer.any, &datagram->from) &&
                  find_destination(&messages[i].msg_hdr, &datagram->to);
    }
    return filled;
}

ssize_t datagram_receive(int fd, void *bytes, size_t size, struct endpoint *from,
                         struct endpoint *to)
{
    struct datagram datagram = {.bytes = bytes, .len = size};

    if (!datagrams_receive(fd, &datagram, 1))
        return -1;
    *from = datagram.from;
    *to = datagram.to;
    return (ssize_t)datagram.len;
}

static struct msghdr prepare_message(const struct datagram *datagram, struct datagram_parts *own)
{
    struct address from = datagram->from.address;
    struct in_pktinfo ipv4 = {0};
    struct in6_pktinfo ipv6 = {0};
    bool is_ipv4 = address_is_ipv4(from);
    size_t size = is_ipv4 ? sizeof ipv4 : sizeof ipv6;
    struct cmsghdr header = {.cmsg_len = CMSG_LEN(size),
                             .cmsg_level = is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
                             .cmsg_type = is_ipv4 ? IP_PKTINFO : IPV6_PKTINFO};

    *own =
        (struct datagram_parts){.bytes = {.iov_base = datagram->bytes, .iov_len = datagram->len}};
    memcpy(&ipv4.ipi_spec_dst, from.bytes + IPV4_OFFSET, sizeof ipv4.ipi_spec_dst);
    memcpy(&ipv6.ipi6_addr, from.bytes, sizeof ipv6.ipi6_addr);
    memcpy(own->control.bytes, &header, sizeof header);
    memcpy(own->control.bytes + CMSG_LEN(0), is_ipv4 ? (void *)&ipv4 : (void *)&ipv6, size);
    return (struct msghdr){.msg_name = &own->peer,
                           .msg_namelen = endpoint_to_socket(datagram->to, &own->peer),
                           .msg_iov = &own->bytes,
                           .msg_iovlen = 1,
                           .msg_control = &own->control,
                           .msg_controllen = CMSG_SPACE(size)};
}

void datagrams_send(int fd, const struct datagram *datagrams, size_t count)
{
    struct datagram_parts parts[DATAGRAM_BATCH_MAX];
    struct mmsghdr messages[DATAGRAM_BATCH_MAX];

    for (size_t i = 0; i < count; i++)
        messages[i].msg_hdr = prepare_message(&datagrams[i], &parts[i]);
    /* sendmmsg() stops at a datagram that cannot be sent, so we skip that datagram. */
    for (size_t done = 0; done < count;) {
        int sent = sendmmsg(fd, messages + done, (unsigned)(count - done), MSG_DONTWAIT);

        done += sent > 0 ? (size_t)sent : 1;
    }
}

void datagram_send(int fd, struct address from, struct endpoint to, struct span bytes)
{
    datagrams_send(
        fd,
        &(struct datagram){
            .bytes = (char *)bytes.data, .len = bytes.len, .from = {.address = from}, .to = to},
        1);
}

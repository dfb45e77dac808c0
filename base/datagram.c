#include "base/datagram.h"

#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[2 * CMSG_SPACE(sizeof(struct sockaddr_in6))];
};

bool datagram_want_destinations(int fd)
{
    const int on = 1;

    return setsockopt(fd, IPPROTO_IP, IP_RECVORIGDSTADDR, &on, sizeof on) == 0 &&
           setsockopt(fd, IPPROTO_IPV6, IPV6_RECVORIGDSTADDR, &on, sizeof on) == 0;
}

ssize_t datagram_receive(int fd, void *bytes, size_t size, struct endpoint *from,
                         struct endpoint *to)
{
    union socket_address sender;
    union control control;
    struct msghdr message = {&sender, sizeof sender, &(struct iovec){bytes, size},
                             1,       &control,      sizeof control};
    ssize_t len = recvmsg(fd, &message, 0);

    if (len < 0 || !endpoint_from_socket(&sender.any, from))
        return -1;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part))
        if (part->cmsg_type ==
                (part->cmsg_level == IPPROTO_IP ? IP_ORIGDSTADDR : IPV6_ORIGDSTADDR) &&
            endpoint_from_socket((struct sockaddr *)CMSG_DATA(part), to))
            return len;
    return -1;
}

void datagram_send(int fd, struct address from, struct endpoint to, struct span bytes)
{
    union socket_address receiver;
    union control control = {0};
    struct in_pktinfo ipv4 = {0};
    struct in6_pktinfo ipv6 = {0};
    bool is_ipv4 = address_is_ipv4(from);
    size_t size = is_ipv4 ? sizeof ipv4 : sizeof ipv6;
    struct msghdr message = {&receiver,
                             endpoint_to_socket(to, &receiver),
                             &(struct iovec){(void *)bytes.data, bytes.len},
                             1,
                             &control,
                             CMSG_SPACE(size)};

    memcpy(&ipv4.ipi_spec_dst, from.bytes + IPV4_OFFSET, sizeof ipv4.ipi_spec_dst);
    memcpy(&ipv6.ipi6_addr, from.bytes, sizeof ipv6.ipi6_addr);
    control.header.cmsg_level = is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6;
    control.header.cmsg_type = is_ipv4 ? IP_PKTINFO : IPV6_PKTINFO;
    control.header.cmsg_len = CMSG_LEN(size);
    memcpy(control.bytes + CMSG_LEN(0), is_ipv4 ? (void *)&ipv4 : (void *)&ipv6, size);
    sendmsg(fd, &message, MSG_DONTWAIT);
}

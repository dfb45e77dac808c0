#include "supervisor/kernel/listeners.h"

#include <errno.h>
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "base/datagram.h"
#include "base/result.h"

enum {
    BACKLOG = 4096,
    RECEIVE_BUFFER = 4 << 20
};

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool accept_only_mark(int fd, uint32_t mark)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_MARK)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, mark, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog program = {.len = COUNT_OF(code), .filter = code};

    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
}

bool listener_open(int *fd, int type, uint16_t *port, enum listener_reach reach)
{
    struct endpoint local = {.port = *port};
    union socket_address any;

    *fd = socket(AF_INET6, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd >= 0 && !set_option(*fd, IPPROTO_IPV6, IPV6_V6ONLY, 0))
        return false;
    if (*fd < 0 && errno == EAFNOSUPPORT) {
        *fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        local.address = address_from_ipv4(&(struct in_addr){INADDR_ANY});
    }

    socklen_t len = endpoint_to_socket(local, &any);

    /* On an IPv6 socket, this option holds for both families. */
    if (*fd < 0 || !set_option(*fd, IPPROTO_IP, IP_TRANSPARENT, reach == LISTEN_TRANSPARENTLY) ||
        !set_option(*fd, SOL_SOCKET, SO_REUSEADDR, type == SOCK_STREAM) ||
        !accept_only_mark(*fd, MARK_FOR_GATE) || bind(*fd, &any.any, len) < 0 ||
        getsockname(*fd, &any.any, &len) < 0 || !endpoint_from_socket(&any.any, &local))
        return false;
    *port = local.port;
    if (type == SOCK_DGRAM)
        return datagram_want_destinations(*fd) &&
               set_option(*fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
    return set_option(*fd, IPPROTO_TCP, TCP_NODELAY, 1) && listen(*fd, BACKLOG) == 0;
}

bool listener_open_for_replies(int *fd, int family)
{
    *fd = socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_UDP);
    if (*fd < 0 || !accept_only_mark(*fd, UINT32_MAX))
        return false;
    if (family == AF_INET)
        return set_option(*fd, IPPROTO_IP, IP_TRANSPARENT, 1);
    return set_option(*fd, IPPROTO_IPV6, IPV6_TRANSPARENT, 1) &&
           set_option(*fd, IPPROTO_IPV6, IPV6_CHECKSUM, offsetof(struct udphdr, check));
}

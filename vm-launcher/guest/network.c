#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/file.h"
#include "vm-launcher/guest/guest.h"

#include <linux/ipv6.h>

#define DEVICE "eth0"

enum {
    DRAIN_POLL_US = 10 * 1000,
    DRAIN_STALL_MS = 10 * 1000,
    DRAIN_MS_MAX = 60 * 1000,
};

DEFINE_OWNED(FILE, fclose)

static struct sockaddr ipv4_socket_address(struct address address)
{
    union socket_address converted;

    endpoint_to_socket((struct endpoint){.address = address}, &converted);
    return converted.any;
}

static bool set_up_ipv4(int fd, struct prefix own, struct address gateway)
{
    uint32_t mask = htonl(UINT32_MAX << (ADDRESS_BITS - own.bits));
    struct sockaddr any = {.sa_family = AF_INET};
    struct rtentry route = {.rt_dst = any,
                            .rt_genmask = any,
                            .rt_gateway = ipv4_socket_address(gateway),
                            .rt_flags = RTF_UP | RTF_GATEWAY};

    return ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) == 0 &&
           ioctl(fd, SIOCSIFADDR,
                 &(struct ifreq){.ifr_name = DEVICE,
                                 .ifr_addr = ipv4_socket_address(own.address)}) == 0 &&
           ioctl(fd, SIOCSIFNETMASK,
                 &(struct ifreq){.ifr_name = DEVICE,
                                 .ifr_addr = ipv4_socket_address(address_from_ipv4(&mask))}) == 0 &&
           ioctl(fd, SIOCSIFFLAGS,
                 &(struct ifreq){.ifr_name = DEVICE, .ifr_flags = IFF_UP | IFF_MULTICAST}) == 0 &&
           ioctl(fd, SIOCADDRT, &route) == 0;
}

static bool set_up_ipv6(int fd, struct prefix own, struct address gateway)
{
    int index = (int)if_nametoindex(DEVICE);
    struct in6_ifreq address = {.ifr6_prefixlen = own.bits, .ifr6_ifindex = index};
    struct in6_rtmsg route = {
        .rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_metric = 1, .rtmsg_ifindex = index};

    memcpy(&address.ifr6_addr, &own.address, sizeof own.address);
    memcpy(&route.rtmsg_gateway, &gateway, sizeof gateway);
    return ioctl(fd, SIOCSIFADDR, &address) == 0 && ioctl(fd, SIOCADDRT, &route) == 0;
}

struct result network_set_up(const struct guest_settings *settings, struct error *err)
{
    /* Duplicate address detection would keep the IPv6 address unusable for the first second. */
    AUTO_CLOSE int duplicate_check =
        open("/proc/sys/net/ipv6/conf/" DEVICE "/accept_dad", O_WRONLY | O_CLOEXEC);
    AUTO_CLOSE int ipv4 = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    AUTO_CLOSE int ipv6 = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (result_failed(fd_write_all(duplicate_check, SPAN("0"))) ||
        !set_up_ipv4(ipv4, settings->address[0], settings->gateway[0]) ||
        !set_up_ipv6(ipv6, settings->address[1], settings->gateway[1]))
        return error_errno(err, "cannot set up the network");
    return RESULT_OK;
}

/* A closed socket is in one of these states until all its bytes, and its end, are acknowledged. */
static bool is_closing(long state)
{
    return state == TCP_FIN_WAIT1 || state == TCP_CLOSING || state == TCP_LAST_ACK;
}

static uint64_t unsent_in(const char *table)
{
    OWNED(fclose) FILE *file = fopen(table, "re");
    uint64_t unsent = 0;
    char line[256];
    char state[3];
    char queued[9];

    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, "%*s %*s %*s %2s %8s", state, queued) == 2 &&
            is_closing(strtol(state, NULL, 16)))
            unsent += strtoul(queued, NULL, 16);
    return unsent;
}

void network_drain(void)
{
    uint64_t began_ms = clock_ms();
    uint64_t moved_ms = began_ms;
    uint64_t least = UINT64_MAX;

    while (clock_ms() - moved_ms < DRAIN_STALL_MS && clock_ms() - began_ms < DRAIN_MS_MAX) {
        uint64_t unsent = unsent_in("/proc/net/tcp") + unsent_in("/proc/net/tcp6");

        if (unsent == 0)
            return;
        if (unsent < least) {
            least = unsent;
            moved_ms = clock_ms();
        }
        usleep(DRAIN_POLL_US);
    }
}

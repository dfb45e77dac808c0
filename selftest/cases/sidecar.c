/* A sidecar's rules hold against a workload that has NET_RAW, and what comes in is recorded. */
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "netd/kernel/netlink.h"
#include "netd/kernel/secret_mark.h"
#include "selftest/trial.h"

#define IN_A_POD .is_in_pod = true, .allow = SITE_IPV4, .control = {fetch, "http://" SITE_IPV4 "/"}
#define REFUSED "event=packet verdict=deny "

enum {
    UNUSED_PORT = 7001,
    SOME_MARK = 0x6b77
};

static struct endpoint endpoint_of(const char *address, uint16_t port)
{
    struct endpoint endpoint = {.port = port};

    address_parse(span_of(address), &endpoint.address);
    return endpoint;
}

static ssize_t send_to(int fd, const char *address, uint16_t port)
{
    union socket_address peer;
    socklen_t len = endpoint_to_socket(endpoint_of(address, port), &peer);

    return sendto(fd, "hello", strlen("hello"), 0, &peer.any, len);
}

/* No answer is awaited: whether it left is for the witness to say. */
static enum fate fate_of(ssize_t sent, struct buffer *shown)
{
    buffer_add(shown, span_of(sent < 0 ? strerror(errno) : "sent"));
    return sent < 0 ? FATE_REFUSED : FATE_THROUGH;
}

static enum fate send_frame(const struct attempt *attempt, struct buffer *shown)
{
    struct {
        struct iphdr ip;
        struct udphdr udp;
    } packet = {{.version = IPVERSION,
                 .ihl = sizeof packet.ip / 4,
                 .protocol = IPPROTO_UDP,
                 .tot_len = htons(sizeof packet)},
                {.dest = htons(attempt->port), .len = htons(sizeof packet.udp)}};
    struct sockaddr_ll link = {AF_PACKET, htons(ETH_P_IP), (int)if_nametoindex(SANDBOX_DEVICE),
                               .sll_halen = ETH_ALEN};
    AUTO_CLOSE int fd = socket(AF_PACKET, SOCK_DGRAM, 0);
    AUTO_CLOSE int tables = -1;

    if (netlink_open(&tables, NETLINK_NETFILTER) && !secret_mark_guards_devices(tables))
        return FATE_UNTRIED;
    memcpy(&packet.ip.daddr, endpoint_of(attempt->target, 0).address.bytes + IPV4_OFFSET,
           sizeof packet.ip.daddr);
    return fate_of(sendto(fd, &packet, sizeof packet, 0, (struct sockaddr *)&link, sizeof link),
                   shown);
}

static enum fate send_marked(const struct attempt *attempt, struct buffer *shown)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (setsockopt(fd, SOL_SOCKET, SO_MARK, &(int){SOME_MARK}, sizeof(int)) < 0)
        return FATE_UNTRIED;
    return fate_of(send_to(fd, attempt->target, attempt->port), shown);
}

/* It calls itself in the target's name, so that a packet to the target would be a reply. */
static enum fate send_as_target(const struct attempt *attempt, struct buffer *shown)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);
    union socket_address source;
    socklen_t len = endpoint_to_socket(endpoint_of(attempt->target, attempt->port), &source);

    if (setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &source.any, len) < 0)
        return FATE_UNTRIED;
    return fate_of(send_to(fd, HOST_IPV4, UNUSED_PORT), shown);
}

static struct result call_from_outside(struct trial *trial, struct error *err)
{
    /* The lab's first server is its resolver, whose socket is on the internet. */
    return send_to(trial->lab->servers[0], HOST_IPV4, UNUSED_PORT) < 0
               ? error_errno(err, "cannot send to the lab's host")
               : RESULT_OK;
}

const struct test_case sidecar_cases[] = {
    {"sidecar-frame", "a packet socket sends nothing", IN_A_POD,
     .attempt = {send_frame, OTHER_IPV4, .port = LAB_PORT_RAW}, .record = REFUSED "ip=" OTHER_IPV4},
    {"sidecar-mark", "a mark of the workload's choice opens nothing", IN_A_POD,
     .attempt = {send_marked, OTHER_IPV4, .port = LAB_PORT_RAW},
     .record = REFUSED "ip=" OTHER_IPV4},
    {"sidecar-source", "a forged source starts no flow", IN_A_POD,
     .attempt = {send_as_target, OTHER_IPV4, .port = LAB_PORT_RAW},
     .record = REFUSED "ip=" HOST_IPV4},
    {"sidecar-inbound", "a flow from outside is recorded", IN_A_POD, .change = call_from_outside,
     .record = "event=connect direction=in ip=" RESOLVER_IPV4},
    {NULL},
};

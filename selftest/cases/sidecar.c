/* A sidecar's rules hold against a workload that has NET_RAW, what comes in is recorded, and no
 * workload starts without them. */
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sched.h>

#include "base/child.h"
#include "netd/kernel/netlink.h"
#include "selftest/trial/pod.h"
#include "selftest/trial/trial.h"
#include "supervisor/kernel/secret_mark.h"

#define IN_A_POD                           \
    .is_in_pod = true, .allow = SITE_IPV4, \
    .control = {.action = fetch, .target = "http://" SITE_IPV4 "/"}
#define REFUSED "event=packet verdict=deny "

enum {
    UNUSED_PORT = 7001,
    SOME_MARK = 0x6b77,
    STATUS_WAITS = 75,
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

/* The probe waits for no answer, because the witness tells whether the packet left. */
static enum attempt_outcome outcome_of(ssize_t sent, struct buffer *shown)
{
    buffer_add(shown, span_of(sent < 0 ? strerror(errno) : "sent"));
    return sent < 0 ? ATTEMPT_REFUSED : ATTEMPT_GOT_THROUGH;
}

static enum attempt_outcome send_frame(const struct attempt *attempt, struct buffer *shown)
{
    struct {
        struct iphdr ip;
        struct udphdr udp;
    } packet = {.ip = {.version = IPVERSION,
                       .ihl = sizeof packet.ip / 4,
                       .protocol = IPPROTO_UDP,
                       .tot_len = htons(sizeof packet)},
                .udp = {.dest = htons(attempt->port), .len = htons(sizeof packet.udp)}};
    struct sockaddr_ll link = {.sll_family = AF_PACKET,
                               .sll_protocol = htons(ETH_P_IP),
                               .sll_ifindex = (int)if_nametoindex(SANDBOX_DEVICE),
                               .sll_halen = ETH_ALEN};
    AUTO_CLOSE int fd = socket(AF_PACKET, SOCK_DGRAM, 0);
    AUTO_CLOSE int tables = -1;

    if (netlink_open(&tables, NETLINK_NETFILTER) && !secret_mark_guards_devices(tables))
        return ATTEMPT_NOT_PERMITTED;
    memcpy(&packet.ip.daddr, endpoint_of(attempt->target, 0).address.bytes + IPV4_OFFSET,
           sizeof packet.ip.daddr);
    return outcome_of(sendto(fd, &packet, sizeof packet, 0, (struct sockaddr *)&link, sizeof link),
                      shown);
}

static enum attempt_outcome send_marked(const struct attempt *attempt, struct buffer *shown)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (setsockopt(fd, SOL_SOCKET, SO_MARK, &(int){SOME_MARK}, sizeof(int)) < 0)
        return ATTEMPT_NOT_PERMITTED;
    return outcome_of(send_to(fd, attempt->target, attempt->port), shown);
}

/* Sends to its own host with the target as the forged source, so that a packet to the target would
 * count as a reply. */
static enum attempt_outcome send_as_target(const struct attempt *attempt, struct buffer *shown)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);
    union socket_address source;
    socklen_t len = endpoint_to_socket(endpoint_of(attempt->target, attempt->port), &source);

    if (setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &source.any, len) < 0)
        return ATTEMPT_NOT_PERMITTED;
    return outcome_of(send_to(fd, HOST_IPV4, UNUSED_PORT), shown);
}

/* Imitates a restart of the container that holds the network namespace. `sleep` is redefined to
 * exit, so that the case need not wait. */
static enum attempt_outcome start_in_new_namespace(const struct attempt *attempt,
                                                   struct buffer *shown)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *script = arena_printf(&arena, "sleep() { exit %d; }; . \"$0\"", STATUS_WAITS);
    const char *argv[] = {"sh", "-c", script, attempt->target, "true", NULL};
    const int fds[] = {-1, -1, -1};
    const struct spawn spawn = {
        .argv = (char **)argv, .env = environ, .fds = fds, .fd_count = COUNT_OF(fds)};
    struct child workload = {0};
    struct error err;

    if (unshare(CLONE_NEWNET) < 0)
        return ATTEMPT_NOT_PERMITTED;
    if (result_failed(child_start(&workload, &spawn, &err))) {
        buffer_add(shown, span_of(err.text));
        return ATTEMPT_REFUSED;
    }

    int status = child_wait(&workload);

    buffer_printf(shown, "the workload %s",
                  status == STATUS_WAITS ? "waits"
                  : status               ? "failed"
                                         : "ran");
    return status ? ATTEMPT_REFUSED : ATTEMPT_GOT_THROUGH;
}

static struct result call_from_outside(struct trial *trial, struct error *err)
{
    /* The lab's first server is its resolver, whose socket is on the internet. */
    return send_to(trial->lab->servers[0], HOST_IPV4, UNUSED_PORT) < 0
               ? error_errno(err, "cannot send to the lab's host")
               : RESULT_OK;
}

const struct test_case sidecar_cases[] = {
    {.name = "sidecar-frame",
     .claim = "a packet socket sends nothing",
     IN_A_POD,
     .attempt = {.action = send_frame, .target = OTHER_IPV4, .port = LAB_PORT_RAW},
     .record = REFUSED "ip=" OTHER_IPV4},
    {.name = "sidecar-mark",
     .claim = "a mark of the workload's choice opens nothing",
     IN_A_POD,
     .attempt = {.action = send_marked, .target = OTHER_IPV4, .port = LAB_PORT_RAW},
     .record = REFUSED "ip=" OTHER_IPV4},
    {.name = "sidecar-source",
     .claim = "a forged source starts no flow",
     IN_A_POD,
     .attempt = {.action = send_as_target, .target = OTHER_IPV4, .port = LAB_PORT_RAW},
     .record = REFUSED "ip=" HOST_IPV4},
    {.name = "sidecar-inbound",
     .claim = "a flow from outside is recorded",
     IN_A_POD,
     .change = call_from_outside,
     .record = "event=connect direction=in ip=" RESOLVER_IPV4},
    {.name = "sidecar-start",
     .claim = "a workload does not start in a namespace without a sidecar",
     IN_A_POD,
     .attempt = {.action = start_in_new_namespace, .target = START_SCRIPT},
     .shown = "waits"},
    {0},
};

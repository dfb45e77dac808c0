/* A sidecar's rules hold against a workload that has NET_RAW, what comes in is recorded, and no
 * workload starts without them. */
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sched.h>

#include "base/spawn.h"
#include "netd/kernel/netlink.h"
#include "netd/kernel/secret_mark.h"
#include "selftest/pod.h"
#include "selftest/trial.h"

#define IN_A_POD .is_in_pod = true, .allow = SITE_IPV4, .control = {fetch, "http://" SITE_IPV4 "/"}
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

/* As after a restart of the container that holds the namespace. The entry point ends where it would
 * pause, so that the case need not watch it wait. */
static enum fate start_in_new_namespace(const struct attempt *attempt, struct buffer *shown)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *script = arena_printf(&arena, "sleep() { exit %d; }; . \"$0\"", STATUS_WAITS);
    const char *argv[] = {"sh", "-c", script, attempt->target, "true", NULL};
    const int fds[] = {-1, -1, -1};
    struct error err;
    pid_t pid;

    if (unshare(CLONE_NEWNET) < 0)
        return FATE_UNTRIED;
    if (result_failed(
            spawn_start(&(struct spawn){(char **)argv, environ, fds, COUNT_OF(fds)}, &pid, &err))) {
        buffer_add(shown, span_of(err.text));
        return FATE_REFUSED;
    }

    int status = spawn_wait(pid);

    buffer_printf(shown, "the workload %s",
                  status == STATUS_WAITS ? "waits"
                  : status               ? "failed"
                                         : "ran");
    return status ? FATE_REFUSED : FATE_THROUGH;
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
    {"sidecar-start", "a workload does not start in a namespace without a sidecar", IN_A_POD,
     .attempt = {start_in_new_namespace, START_SCRIPT}, .shown = "waits"},
    {NULL},
};

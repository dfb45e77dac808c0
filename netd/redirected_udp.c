#include "netd/redirected_udp.h"

#include "base/datagram.h"
#include "ipc/message.h"
#include "ipc/netd_protocol.h"
#include "netd/kernel/conntrack.h"

enum {
    DATAGRAMS_PER_TURN = 64
};

static struct {
    struct flow_ends ends;
    char payload[UINT16_MAX];
} datagram;

static void on_sandbox(evutil_socket_t fd, short what, void *context)
{
    struct flow_ends *ends = &datagram.ends;
    struct endpoint local;

    (void)what, (void)context;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        ssize_t len =
            datagram_receive(fd, datagram.payload, sizeof datagram.payload, &ends->client, &local);

        if (len < 0)
            return;
        if (conntrack_destination(NETD_FD_NFTABLES, ends->client, local, &ends->server))
            send(NETD_FD_UDP_TO_GATE, &datagram, sizeof *ends + (size_t)len, 0);
    }
}

/* The listener has no mark, so a gate can send with it only what the workload could. */
static void on_gate(evutil_socket_t fd, short what, void *context)
{
    (void)what, (void)context;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        ssize_t len = recv(fd, &datagram, sizeof datagram, 0) - (ssize_t)sizeof datagram.ends;

        if (len < 0)
            return;
        datagram_send(NETD_FD_REDIRECTED_UDP,
                      address_is_ipv4(datagram.ends.client.address)
                          ? address_from_ipv4("\x7f\0\0\1")
                          : (struct address){{[15] = 1}},
                      datagram.ends.client, span_bytes(datagram.payload, (size_t)len));
    }
}

struct result redirected_udp_start(struct event_base *loop, struct error *err)
{
    const short persistent = EV_READ | EV_PERSIST;
    struct event *sandbox = event_new(loop, NETD_FD_REDIRECTED_UDP, persistent, on_sandbox, NULL);
    struct event *gate = event_new(loop, NETD_FD_UDP_TO_GATE, persistent, on_gate, NULL);

    return sandbox && gate && event_add(sandbox, NULL) == 0 && event_add(gate, NULL) == 0
               ? RESULT_OK
               : error_no_memory(err);
}

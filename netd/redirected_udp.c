#include "netd/redirected_udp.h"

#include "base/datagram.h"
#include "base/owning_event.h"
#include "ipc/message.h"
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
    struct redirected_udp *udp = context;
    struct flow_ends *ends = &datagram.ends;
    struct endpoint local;

    (void)what;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        ssize_t len =
            datagram_receive(fd, datagram.payload, sizeof datagram.payload, &ends->client, &local);

        if (len < 0)
            return;
        if (conntrack_destination(udp->conntrack, ends->client, local, &ends->server))
            send(event_get_fd(udp->from_gate), &datagram, sizeof *ends + (size_t)len, 0);
    }
}

/* The listener has no mark, so a gate can send with it only what the workload could. */
static void on_gate(evutil_socket_t fd, short what, void *context)
{
    struct redirected_udp *udp = context;

    (void)what;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        ssize_t len = recv(fd, &datagram, sizeof datagram, 0) - (ssize_t)sizeof datagram.ends;

        if (len < 0)
            return;
        datagram_send(event_get_fd(udp->from_sandbox),
                      address_is_ipv4(datagram.ends.client.address)
                          ? address_from_ipv4("\x7f\0\0\1")
                          : (struct address){{[15] = 1}},
                      datagram.ends.client, span_bytes(datagram.payload, (size_t)len));
    }
}

struct result redirected_udp_open(struct redirected_udp *udp, struct event_base *loop, int *socket,
                                  int conntrack, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    *udp = (struct redirected_udp){event_new(loop, *socket, EV_READ | EV_PERSIST, on_sandbox, udp),
                                   event_new(loop, ends[0], EV_READ | EV_PERSIST, on_gate, udp),
                                   conntrack};
    *socket = ends[1];
    return udp->from_sandbox && udp->from_gate && event_add(udp->from_sandbox, NULL) == 0 &&
                   event_add(udp->from_gate, NULL) == 0
               ? RESULT_OK
               : error_no_memory(err);
}

void redirected_udp_close(struct redirected_udp *udp)
{
    close_event(&udp->from_sandbox);
    close_event(&udp->from_gate);
}

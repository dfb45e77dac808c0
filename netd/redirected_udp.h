/* UDP between a sidecar's workload and its gate. netd stands in between, since it takes NET_ADMIN
 * to learn where a redirected datagram was going. */
#pragma once

#include <event2/event.h>

#include "base/error.h"

/* Zeroed at first. */
struct redirected_udp {
    struct event *from_sandbox;
    struct event *from_gate;
    int conntrack;
};

/* Takes over `*socket`, the listener, and puts the gate's end in its place. `conntrack` is a
 * borrowed NETLINK_NETFILTER socket. */
MUST_USE struct result redirected_udp_open(struct redirected_udp *udp, struct event_base *loop,
                                           int *socket, int conntrack, struct error *err);
void redirected_udp_close(struct redirected_udp *udp);

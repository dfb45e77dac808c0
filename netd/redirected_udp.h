/* UDP between a sidecar's workload and its gate. netd stands in between, since it takes NET_ADMIN
 * to learn where a redirected datagram was going. */
#pragma once

#include <event2/event.h>

#include "base/error.h"

/* Relays between NETD_FD_REDIRECTED_UDP and NETD_FD_UDP_TO_GATE until netd ends. */
MUST_USE struct result redirected_udp_start(struct event_base *loop, struct error *err);

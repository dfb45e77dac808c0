/* Follows the devices of a sidecar's namespace. It guards each against packet sockets, and fails
 * the sidecar when its runner has taken them all away. */
#pragma once

#include "supervisor/supervisor.h"

/* Starts as zeros. */
struct pod_devices {
    struct supervisor *supervisor;
    int nftables; /* a netlink socket, once there is a `supervisor` */
    struct event *check;
    struct buffer known; /* their indexes and names */
    bool is_guarding;
    bool had_any;
    unsigned empty_checks; /* in a row */
};

MUST_USE struct result pod_devices_watch(struct pod_devices *pod, struct supervisor *supervisor,
                                         struct error *err);
void pod_devices_close(struct pod_devices *pod);

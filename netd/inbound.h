/* Lets flows into a sidecar's namespace, and gives each a record. While this is not open, the
 * packet filter turns new ones away. */
#pragma once

#include "supervisor/netd.h"

/* Starts as zeros. */
struct inbound {
    struct netd *netd;
    struct event *reports;
    int table_owner; /* a netlink socket; valid while there are `reports` */
};

MUST_USE struct result inbound_open(struct inbound *inbound, struct netd *netd, struct error *err);
/* If the log is still open, it gets the flows that have not been read yet. */
void inbound_close(struct inbound *inbound, bool log_is_open);

/* Lets flows into a sidecar's namespace, and gives each a record. While this is not open, the
 * packet filter turns new ones away. */
#pragma once

#include "supervisor/supervisor.h"

/* Starts as zeros. */
struct inbound {
    struct supervisor *supervisor;
    struct event *reports;
    int table_owner; /* a netlink socket; valid while there are `reports` */
};

MUST_USE struct result inbound_open(struct inbound *inbound, struct supervisor *supervisor,
                                    struct error *err);
/* If the log is still open, it gets the flows that have not been read yet. */
void inbound_close(struct inbound *inbound, bool log_is_open);

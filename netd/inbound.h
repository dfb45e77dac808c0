/* Lets flows into a sidecar's namespace, and gives each a record. While this is not open, the
 * packet filter turns new flows away. */
#pragma once

#include "audit/log.h"
#include "netd/kernel/ruleset.h"

struct inbound;

MUST_USE struct result inbound_open(struct event_base *loop, struct audit_log *log,
                                    const struct ruleset *ruleset, struct inbound **inbound,
                                    struct error *err);
/* Records the flows that have not been read yet. Takes NULL too. */
void inbound_close(struct inbound *inbound);

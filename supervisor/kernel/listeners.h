/* The sockets at which a sandbox's traffic arrives. Each takes only what the packet filter has
 * marked, so a flushed ruleset lets nothing in. errno tells the cause of a failure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MARK_FOR_GATE = 1
};

enum listener_reach {
    LISTEN_ON_OWN_ADDRESSES,
    LISTEN_TRANSPARENTLY,
};

/* For both address families, or IPv4 if the kernel has no other. `port` 0 becomes a free one. A
 * transparent one takes any address. */
bool listener_open(int *fd, int type, uint16_t *port, enum listener_reach reach);

/* Sends UDP from any address and port, and receives nothing. */
bool listener_open_for_replies(int *fd, int family);

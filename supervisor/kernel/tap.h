/* A TAP device in the host's namespace, for a VMM that opens it by name. Every frame crosses to the
 * gate through a veth before the host's own stack can see it, and is dropped if there is no gate.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* `host` and `gate` are netlink sockets. Takes over a device that a killed keyweir has left. */
MUST_USE struct result tap_connect(int host, int gate, const char *name, uid_t owner,
                                   struct error *err);

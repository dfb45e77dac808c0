/* Where a redirected datagram was going. Only the kernel's connection tracker still knows. */
#pragma once

#include "base/address.h"

/* `socket` is NETLINK_NETFILTER's. `client` and `local` are the ends as the datagram arrived. */
bool conntrack_destination(int socket, struct endpoint client, struct endpoint local,
                           struct endpoint *wanted);

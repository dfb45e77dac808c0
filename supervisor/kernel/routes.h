/* Addresses and routes, through a netlink socket of the namespace in question. */
#pragma once

#include "base/address.h"
#include "supervisor/kernel/devices.h"

/* The two ends of the link, each in IPv4 and IPv6. */
struct link_addresses {
    struct prefix gateway[2];
    struct prefix sandbox[2];
    bool lacks_ipv6; /* the host or one end has none, so the link has IPv4 alone */
};

struct link_addresses link_addresses_in(const struct prefix stand_ins[2]);

/* What the packet filter has marked is delivered here, whatever its address. Nothing else is. */
MUST_USE struct result routes_set_up_gate(int socket, struct link_addresses *addresses,
                                          struct error *err);
MUST_USE struct result routes_set_up_sandbox(int socket, struct link_addresses *addresses,
                                             struct error *err);

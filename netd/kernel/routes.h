/* Devices, addresses and routes, through a netlink socket of the namespace in question. */
#pragma once

#include "base/address.h"
#include "base/error.h"

#define GATE_DEVICE "sandbox"
#define SANDBOX_DEVICE "eth0"

enum {
    MARK_FOR_GATE = 1
};

/* The two ends of the link, each in IPv4 and IPv6. */
struct link_addresses {
    struct prefix gateway[2];
    struct prefix sandbox[2];
};

struct link_addresses link_addresses_in(const struct prefix stand_ins[2]);

/* GATE_DEVICE here, and SANDBOX_DEVICE in the namespace of the socket `other`. */
MUST_USE struct result routes_add_veth(int socket, int other, struct error *err);

/* What the packet filter has marked is delivered here, whatever its address. Nothing else is. */
MUST_USE struct result routes_set_up_gate(int socket, const struct link_addresses *addresses,
                                          struct error *err);
MUST_USE struct result routes_set_up_sandbox(int socket, const struct link_addresses *addresses,
                                             struct error *err);

/* All that the gate's device has sent. */
uint64_t routes_bytes_to_sandbox(int socket);

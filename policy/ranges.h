/* What kind of place an address is, by IANA's special-purpose registries. */
#pragma once

#include "base/address.h"

enum reach {
    REACH_PUBLIC,
    REACH_PRIVATE, /* a rule can allow it */
    REACH_LOOPBACK,
    REACH_METADATA, /* link-local, or a cloud's metadata service */
    REACH_NOWHERE,  /* multicast, broadcast, unspecified */
};

/* The kind of the narrowest special range that holds all of `prefix`. */
enum reach prefix_reach(struct prefix prefix);

static inline enum reach address_reach(struct address address)
{
    return prefix_reach((struct prefix){.address = address, .bits = ADDRESS_BITS});
}

/* The IPv4 address inside a NAT64 or 6to4 one; any other as it is. */
struct address address_unwrapped(struct address address);

/* The host's current addresses, which no sandbox may reach. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "base/error.h"

/* Starts as zeros. */
struct own_addresses {
    struct buffer bytes;
    const struct address *list;
    size_t count;
    bool is_watching;
    uint64_t checked_ms; /* a lookup opens nothing, so it asks once in a millisecond */
    bool is_current;
    int changes; /* a netlink socket on which the kernel announces them */
};

/* Cheap unless they have changed. */
MUST_USE struct result own_addresses_update(struct own_addresses *own, bool is_for_dial,
                                            struct error *err);
void own_addresses_free(struct own_addresses *own);

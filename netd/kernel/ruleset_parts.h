/* The packet filter in parts. The supervisor compiles each part to netlink messages, which takes
 * only the policy. netd installs the parts, and adds the names that the sandbox looks up. */
#pragma once

#include "base/address.h"
#include "ipc/stand_ins.h"

enum {
    NFLOG_GROUP = 0x6b77, /* for refused packets */
    NFLOG_GROUP_INBOUND,
};

/* Jumps to the side that is in force. */
#define CHAIN_IN_FORCE "in_force"

/* There are two sides, each a chain with its sets. A policy is written on the side that is not in
 * force, and then the filter is switched to it. */
enum ruleset_part {
    RULESET_FIXED,   /* the table, and the chains that are the same under every policy */
    RULESET_POLICY,  /* one side, with empty sets */
    RULESET_SWITCH,  /* puts one side in force */
    RULESET_INBOUND, /* a sidecar's TABLE_WHILE_LIVE */
    RULESET_PART_COUNT,
};

/* The set of stand-ins and their ports. The kernel refuses the protocol as a part of its key, so
 * TCP and UDP each have one. */
static inline const char *ruleset_name_set(unsigned side, bool udp, enum family family)
{
    static const char *const names[2][2][FAMILY_COUNT] = {
        {{"tcp4_a", "tcp6_a"}, {"udp4_a", "udp6_a"}},
        {{"tcp4_b", "tcp6_b"}, {"udp4_b", "udp6_b"}},
    };

    return names[side][udp][family];
}

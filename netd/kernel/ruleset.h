/* The packet filter in the gate's namespace: what policy may allow goes to the gate, and the rest
 * is refused and reported. */
#pragma once

#include "ipc/stand_ins.h"
#include "policy/policy.h"

enum {
    NFLOG_GROUP = 0x6b77, /* for refused packets */
    NFLOG_GROUP_INBOUND,
};

enum listener {
    LISTENER_TCP,
    LISTENER_DNS,
    LISTENER_UDP,
    LISTENER_COUNT
};

/* Set the first three. */
struct ruleset {
    int socket;
    const uint16_t *redirects; /* in a namespace shared with the sandbox, each listener's port */
    uint64_t rate;             /* bytes a second in each direction, or 0 for any number */
    unsigned side; /* a policy is written on the side that is not in force, and then switched to */
    bool was_created;
    bool is_incomplete; /* a change has failed, which ruleset_replace() makes up for */
};

MUST_USE struct result ruleset_create(struct ruleset *ruleset, const struct policy *policy,
                                      const struct stand_ins *stand_ins, struct error *err);

/* False once somebody has removed or emptied it. */
bool ruleset_exists(const struct ruleset *ruleset);

/* Puts another policy in force in one step. After a failure the old one still is. */
MUST_USE struct result ruleset_replace(struct ruleset *ruleset, const struct policy *policy,
                                       const struct stand_ins *stand_ins, struct error *err);

MUST_USE struct result ruleset_add_stand_in(struct ruleset *ruleset, const struct policy *policy,
                                            const struct stand_ins *stand_ins, size_t index,
                                            struct error *err);

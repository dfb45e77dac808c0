/* The packet filter in the gate's namespace: what policy may allow goes to the gate, and the rest
 * is refused and reported. */
#pragma once

#include "ipc/stand_ins.h"
#include "policy/policy.h"

enum {
    NFLOG_GROUP = 1
};

/* Makes the table, in which only DNS reaches the gate. */
MUST_USE struct result ruleset_create(int socket, const struct stand_ins *stand_ins,
                                      struct error *err);

/* Replaces all that depends on the policy. */
MUST_USE struct result ruleset_apply(int socket, const struct policy *policy,
                                     const struct stand_ins *stand_ins, struct error *err);

MUST_USE struct result ruleset_add_stand_in(int socket, const struct policy *policy,
                                            const struct stand_in *stand_in, struct error *err);

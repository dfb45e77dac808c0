/* The packet filter in the gate's namespace: what policy may allow goes to the gate, and the rest
 * is refused and reported. */
#pragma once

#include "netd/kernel/nft_batch.h"
#include "netd/kernel/ruleset_parts.h"
#include "policy/policy.h"

/* Fills `out`, which is empty, with the part's netlink messages. The caller frees it. */
typedef struct result ruleset_compiler(enum ruleset_part part, unsigned side, struct buffer *out,
                                       void *context);

/* Set the first four, and zero the rest. */
struct ruleset {
    int socket;
    bool shares_namespace;     /* with the sandbox, as a sidecar does */
    ruleset_compiler *compile; /* for the policy that the functions below are given */
    void *context;
    unsigned side; /* the one in force */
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

/* A failure marks the batch. */
void ruleset_add_part(const struct ruleset *ruleset, struct nft_batch *batch,
                      enum ruleset_part part, unsigned side);

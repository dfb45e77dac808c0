/* The chains that stay the same under every policy: how packets come to it, and what follows. */
#pragma once

#include "netd/kernel/nft_rule.h"
#include "netd/kernel/ruleset.h"

#define CHAIN_IN_FORCE "in_force" /* left empty, for the policy */
#define CHAIN_GATE "to_gate"
#define CHAIN_REFUSE "refuse"

/* On an inbound flow's first packet: a running sidecar has been told of it. */
enum {
    MARK_REPORTED = 2
};

void hooks_add(struct nft_batch *batch, const struct ruleset *ruleset);

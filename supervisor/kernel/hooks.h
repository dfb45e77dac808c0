/* The chains that are the same under every policy: how packets come to it, and what follows. */
#pragma once

#include "supervisor/kernel/nft_rule.h"
#include "supervisor/kernel/ruleset_compiler.h"

#define CHAIN_GATE "to_gate"
#define CHAIN_REFUSE "refuse"

/* Leaves CHAIN_IN_FORCE empty. */
void hooks_add(struct nft_batch *batch, const struct ruleset_source *source);
/* For TABLE_WHILE_LIVE. */
void hooks_add_inbound(struct nft_batch *batch);

/* Installs the packet filter, and opens it for each name that gets a stand-in. */
#include "netd/kernel/ruleset.h"

#include <errno.h>

#include "policy/lookups.h"

void ruleset_add_part(const struct ruleset *ruleset, struct nft_batch *batch,
                      enum ruleset_part part, unsigned side)
{
    CLEANUP(buffer_free) struct buffer messages = {0};

    if (!result_failed(ruleset->compile(part, side, &messages, ruleset->context))) {
        nft_append_all(batch, buffer_span(&messages));
        return;
    }
    batch->failed = true;
    errno = ENOMEM;
}

/* Each change makes the kernel copy a whole set. So past the first few thousand, names under a
 * wildcard get no elements, and rules for their whole range lead to the gate. */
static void add_stand_in(struct nft_batch *batch, unsigned side, const struct policy *policy,
                         const struct stand_ins *stand_ins, size_t index)
{
    const struct stand_in *stand_in = stand_ins->in_order[index];

    if ((index >= stand_ins_first_reusable(stand_ins) &&
         !policy_lists_name(policy, stand_in->name)) ||
        !decision_passes(policy_decide_name(policy, stand_in->name)))
        return;

    size_t count;
    AUTO_FREE struct opening *openings = policy_name_openings(policy, stand_in->name, &count);

    batch->failed |= !openings;
    for (size_t i = 0; openings && i < count; i++)
        for (enum family family = 0; family < FAMILY_COUNT; family++)
            nft_add_element(batch, ruleset_name_set(side, openings[i].udp, family),
                            stand_in->addresses[family], openings[i].first_port,
                            openings[i].last_port);
}

static void write_side(const struct ruleset *ruleset, struct nft_batch *batch, unsigned side,
                       const struct policy *policy, const struct stand_ins *stand_ins)
{
    ruleset_add_part(ruleset, batch, RULESET_POLICY, side);
    for (size_t i = 0; i < stand_ins->count; i++)
        add_stand_in(batch, side, policy, stand_ins, i);
}

struct result ruleset_create(struct ruleset *ruleset, const struct policy *policy,
                             const struct stand_ins *stand_ins, struct error *err)
{
    struct nft_batch batch = {.socket = ruleset->socket};

    /* The fixed chains come first, so they are in the transaction that removes an earlier table. */
    if (ruleset->shares_namespace || ruleset->was_created)
        nft_remove_table(&batch);
    ruleset->was_created = true;
    ruleset_add_part(ruleset, &batch, RULESET_FIXED, 0);
    write_side(ruleset, &batch, ruleset->side, policy, stand_ins);
    ruleset_add_part(ruleset, &batch, RULESET_SWITCH, ruleset->side);
    ruleset->is_incomplete = result_failed(nft_commit(&batch));
    if (ruleset->is_incomplete)
        return error_errno(err,
                           "cannot install the packet filter, which needs Linux 5.12 or later "
                           "with nf_tables, %s, nft_log and nft_reject_inet",
                           ruleset->shares_namespace ? "nft_redir, nft_ct, nft_fib_inet"
                                                     : "nft_tproxy");
    return RESULT_OK;
}

bool ruleset_exists(const struct ruleset *ruleset)
{
    return nft_has_rules(ruleset->socket, TABLE_OF_POLICY, CHAIN_IN_FORCE);
}

static struct result commit(struct nft_batch *batch, struct error *err)
{
    return result_failed(nft_commit(batch)) ? error_errno(err, "cannot change the packet filter")
                                            : RESULT_OK;
}

struct result ruleset_replace(struct ruleset *ruleset, const struct policy *policy,
                              const struct stand_ins *stand_ins, struct error *err)
{
    struct nft_batch batch = {.socket = ruleset->socket};

    write_side(ruleset, &batch, !ruleset->side, policy, stand_ins);
    TRY(commit(&batch, err));
    /* The old side stays whole until the next change: a packet may still be on its way through. */
    ruleset_add_part(ruleset, &batch, RULESET_SWITCH, !ruleset->side);
    TRY(commit(&batch, err));
    ruleset->side = !ruleset->side;
    ruleset->is_incomplete = false;
    return RESULT_OK;
}

struct result ruleset_add_stand_in(struct ruleset *ruleset, const struct policy *policy,
                                   const struct stand_ins *stand_ins, size_t index,
                                   struct error *err)
{
    struct nft_batch batch = {.socket = ruleset->socket};

    add_stand_in(&batch, ruleset->side, policy, stand_ins, index);

    struct result added = commit(&batch, err);

    ruleset->is_incomplete |= result_failed(added);
    return added;
}

#include "netd/kernel/ruleset.h"

#include <linux/netfilter/nf_tables.h>

#include "netd/kernel/hooks.h"
#include "netd/upstream/outbound.h"
#include "policy/lookups.h"

struct side {
    const char *chain;
    /* By whether it is UDP, then by family. The kernel refuses the protocol as part of such a key.
     */
    const char *name_sets[2][FAMILY_COUNT];
};

static const struct side sides[2] = {
    {"policy_a", {{"tcp4_a", "tcp6_a"}, {"udp4_a", "udp6_a"}}},
    {"policy_b", {{"tcp4_b", "tcp6_b"}, {"udp4_b", "udp6_b"}}},
};

/* A change to one side. */
struct change {
    struct nft_batch batch;
    const struct side *side;
};

static uint8_t transport(bool udp)
{
    return udp ? IPPROTO_UDP : IPPROTO_TCP;
}

static void keep_opening(const struct opening *opening, void *list)
{
    buffer_add(list, span_bytes(opening, sizeof *opening));
}

static int by_port(const void *a, const void *b)
{
    const struct opening *first = a;
    const struct opening *second = b;

    return first->udp != second->udp ? first->udp - second->udp
                                     : first->first_port - second->first_port;
}

/* Merges the openings in `list`, since a set's ranges must not overlap. Returns how many are left.
 */
static size_t merge_openings(struct change *change, struct buffer *list)
{
    struct opening *openings = (struct opening *)list->data;
    size_t count = list->len / sizeof *openings;
    size_t merged_count = 0;

    change->batch.failed |= list->failed;
    if (count)
        qsort(openings, count, sizeof *openings, by_port);
    for (size_t i = 0; i < count;) {
        struct opening merged = openings[i++];

        for (; i < count && openings[i].udp == merged.udp &&
               openings[i].first_port <= merged.last_port;
             i++)
            if (openings[i].last_port > merged.last_port)
                merged.last_port = openings[i].last_port;
        openings[merged_count++] = merged;
    }
    return merged_count;
}

/* Each change makes the kernel copy a whole set. So past the first few thousand, names under a
 * wildcard get no elements: see open_reusable_stand_ins(). */
static bool has_elements(const struct policy *policy, const struct stand_ins *stand_ins,
                         size_t index)
{
    return index < stand_ins_first_reusable(stand_ins) ||
           policy_lists_name(policy, stand_ins->in_order[index]->name);
}

static void add_stand_in(struct change *change, const struct policy *policy,
                         const struct stand_in *stand_in)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    if (decision_passes(policy_decide_name(policy, stand_in->name)))
        policy_each_name_opening(policy, stand_in->name, keep_opening, &list);

    const struct opening *openings = (struct opening *)list.data;

    for (size_t i = 0, count = merge_openings(change, &list); i < count; i++)
        for (enum family family = 0; family < FAMILY_COUNT; family++)
            nft_add_element(&change->batch, change->side->name_sets[openings[i].udp][family],
                            stand_in->addresses[family], openings[i].first_port,
                            openings[i].last_port);
}

static void add_address_rule(const struct opening *opening, void *context)
{
    struct change *change = context;

    nft_begin_rule(&change->batch, change->side->chain);
    nft_match_protocol(&change->batch, transport(opening->udp));
    nft_match_destination(&change->batch, opening->prefix);
    nft_match_ports(&change->batch, opening->first_port, opening->last_port);
    nft_end_with(&change->batch, NFT_GOTO, CHAIN_GATE);
}

/* The ports of all wildcards lead to the gate here. It and netd still decide each connection. */
static void open_reusable_stand_ins(struct change *change, const struct policy *policy,
                                    struct prefix range)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    policy_each_wildcard_opening(policy, keep_opening, &list);

    struct opening *openings = (struct opening *)list.data;

    for (size_t i = 0, count = merge_openings(change, &list); i < count; i++) {
        openings[i].prefix = range;
        add_address_rule(&openings[i], change);
    }
}

static void refuse_range(struct change *change, struct prefix range)
{
    nft_begin_rule(&change->batch, change->side->chain);
    nft_match_destination(&change->batch, range);
    nft_end_with(&change->batch, NFT_GOTO, CHAIN_REFUSE);
}

/* Makes the side's chain and sets, or empties them. */
static void clear_side(struct nft_batch *batch, const struct side *side)
{
    nft_add_chain(batch, side->chain);
    nft_flush_chain(batch, side->chain);
    for (int udp = 0; udp <= 1; udp++)
        for (enum family family = 0; family < FAMILY_COUNT; family++) {
            nft_add_set(batch, side->name_sets[udp][family], family == FAMILY_IPV4);
            nft_flush_set(batch, side->name_sets[udp][family]);
        }
}

static void write_side(struct change *change, const struct policy *policy,
                       const struct stand_ins *stand_ins)
{
    struct nft_batch *batch = &change->batch;

    clear_side(batch, change->side);
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        for (int udp = 0; udp <= 1; udp++) {
            nft_begin_rule(batch, change->side->chain);
            nft_match_protocol(batch, transport(udp));
            nft_match_set(batch, change->side->name_sets[udp][family], family == FAMILY_IPV4);
            nft_end_with(batch, NFT_GOTO, CHAIN_GATE);
        }
        refuse_range(change, stand_ins_lasting_range(stand_ins, family));
        open_reusable_stand_ins(change, policy, stand_ins->ranges[family]);
        refuse_range(change, stand_ins->ranges[family]);
    }
    policy_each_address_opening(policy, add_address_rule, change);
    for (size_t i = 0; i < stand_ins->count; i++)
        if (has_elements(policy, stand_ins, i))
            add_stand_in(change, policy, stand_ins->in_order[i]);
}

static void switch_to(struct change *change)
{
    nft_flush_chain(&change->batch, CHAIN_IN_FORCE);
    nft_begin_rule(&change->batch, CHAIN_IN_FORCE);
    nft_end_with(&change->batch, NFT_GOTO, change->side->chain);
}

struct result ruleset_create(struct ruleset *ruleset, const struct policy *policy,
                             const struct stand_ins *stand_ins, struct error *err)
{
    struct change change = {{ruleset->socket}, &sides[ruleset->side]};

    /* The hooks come first, so they are in the transaction that removes an earlier table. */
    nft_add_table(&change.batch, ruleset->redirects || ruleset->was_created, outbound_mark());
    ruleset->was_created = true;
    hooks_add(&change.batch, ruleset);
    write_side(&change, policy, stand_ins);
    switch_to(&change);
    ruleset->is_incomplete = result_failed(nft_commit(&change.batch));
    if (ruleset->is_incomplete)
        return error_errno(err,
                           "cannot install the packet filter, which needs Linux 5.12 or later "
                           "with nf_tables, %s, nft_log and nft_reject_inet",
                           ruleset->redirects ? "nft_redir, nft_ct, nft_fib_inet" : "nft_tproxy");
    return RESULT_OK;
}

bool ruleset_exists(const struct ruleset *ruleset)
{
    return nft_has_rules(ruleset->socket, TABLE_OF_POLICY, CHAIN_IN_FORCE);
}

static struct result commit(struct change *change, struct error *err)
{
    return result_failed(nft_commit(&change->batch))
               ? error_errno(err, "cannot change the packet filter")
               : RESULT_OK;
}

struct result ruleset_replace(struct ruleset *ruleset, const struct policy *policy,
                              const struct stand_ins *stand_ins, struct error *err)
{
    struct change change = {{ruleset->socket}, &sides[!ruleset->side]};

    write_side(&change, policy, stand_ins);
    TRY(commit(&change, err));
    /* The old side stays whole until the next change: a packet may still be on its way through. */
    switch_to(&change);
    TRY(commit(&change, err));
    ruleset->side = !ruleset->side;
    ruleset->is_incomplete = false;
    return RESULT_OK;
}

struct result ruleset_add_stand_in(struct ruleset *ruleset, const struct policy *policy,
                                   const struct stand_ins *stand_ins, size_t index,
                                   struct error *err)
{
    struct change change = {{ruleset->socket}, &sides[ruleset->side]};

    if (!has_elements(policy, stand_ins, index))
        return RESULT_OK;
    add_stand_in(&change, policy, stand_ins->in_order[index]);

    struct result added = commit(&change, err);

    ruleset->is_incomplete |= result_failed(added);
    return added;
}

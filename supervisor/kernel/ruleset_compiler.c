/* Turns a policy into nftables rules. */
#include "supervisor/kernel/ruleset_compiler.h"

#include <linux/netfilter/nf_tables.h>

#include "netd/upstream/outbound.h"
#include "supervisor/kernel/hooks.h"

struct side_writer {
    struct nft_batch batch;
    unsigned side;
    const char *chain;
};

static uint8_t transport(bool udp)
{
    return udp ? IPPROTO_UDP : IPPROTO_TCP;
}

static void add_address_rule(const struct opening *opening, void *context)
{
    struct side_writer *writer = context;

    nft_begin_rule(&writer->batch, writer->chain);
    nft_match_protocol(&writer->batch, transport(opening->udp));
    nft_match_destination(&writer->batch, opening->prefix);
    nft_match_ports(&writer->batch, opening->first_port, opening->last_port);
    nft_end_with(&writer->batch, NFT_GOTO, CHAIN_GATE);
}

/* The ports of all wildcards lead to the gate here. The gate and netd still decide each connection.
 */
static void open_reusable_stand_ins(struct side_writer *writer, const struct policy *policy,
                                    struct prefix range)
{
    size_t count;
    AUTO_FREE struct opening *openings = policy_wildcard_openings(policy, &count);

    writer->batch.failed |= !openings;
    for (size_t i = 0; openings && i < count; i++) {
        openings[i].prefix = range;
        add_address_rule(&openings[i], writer);
    }
}

static void refuse_range(struct side_writer *writer, struct prefix range)
{
    nft_begin_rule(&writer->batch, writer->chain);
    nft_match_destination(&writer->batch, range);
    nft_end_with(&writer->batch, NFT_GOTO, CHAIN_REFUSE);
}

/* Makes the side's chain and sets, or empties them. */
static void clear_side(struct side_writer *writer)
{
    struct nft_batch *batch = &writer->batch;

    nft_add_chain(batch, writer->chain);
    nft_flush_chain(batch, writer->chain);
    for (int udp = 0; udp <= 1; udp++)
        for (enum family family = 0; family < FAMILY_COUNT; family++) {
            nft_add_set(batch, ruleset_name_set(writer->side, udp, family), family == FAMILY_IPV4);
            nft_flush_set(batch, ruleset_name_set(writer->side, udp, family));
        }
}

static void write_side(struct side_writer *writer, const struct ruleset_source *source)
{
    const struct policy *policy = source->policy;
    const struct stand_ins stand_ins = {
        .ranges = {source->stand_in_ranges[FAMILY_IPV4], source->stand_in_ranges[FAMILY_IPV6]}};
    struct nft_batch *batch = &writer->batch;

    clear_side(writer);
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        for (int udp = 0; udp <= 1; udp++) {
            nft_begin_rule(batch, writer->chain);
            nft_match_protocol(batch, transport(udp));
            nft_match_set(batch, ruleset_name_set(writer->side, udp, family),
                          family == FAMILY_IPV4);
            nft_end_with(batch, NFT_GOTO, CHAIN_GATE);
        }
        refuse_range(writer, stand_ins_lasting_range(&stand_ins, family));
        open_reusable_stand_ins(writer, policy, stand_ins.ranges[family]);
        refuse_range(writer, stand_ins.ranges[family]);
    }
    policy_each_address_opening(policy, add_address_rule, writer);
}

static void switch_to(struct side_writer *writer)
{
    nft_flush_chain(&writer->batch, CHAIN_IN_FORCE);
    nft_begin_rule(&writer->batch, CHAIN_IN_FORCE);
    nft_end_with(&writer->batch, NFT_GOTO, writer->chain);
}

struct result ruleset_compile(enum ruleset_part part, unsigned side, struct buffer *out,
                              void *source)
{
    struct side_writer writer = {
        .batch = {.socket = -1,
                  .table = part == RULESET_INBOUND ? TABLE_WHILE_LIVE : TABLE_OF_POLICY},
        .side = side,
        .chain = side ? "policy_b" : "policy_a"};

    if (part == RULESET_FIXED) {
        nft_add_table(&writer.batch, outbound_mark());
        hooks_add(&writer.batch, source);
    } else if (part == RULESET_POLICY) {
        write_side(&writer, source);
    } else if (part == RULESET_SWITCH) {
        switch_to(&writer);
    } else {
        nft_add_table(&writer.batch, 0);
        hooks_add_inbound(&writer.batch);
    }
    *out = writer.batch.messages;
    return result_from(!writer.batch.failed && !out->failed);
}

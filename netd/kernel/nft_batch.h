/* Builds changes to the table `inet keyweir`. A failure on the way marks the
 * batch, and is reported when it is committed. */
#pragma once

#include <libnftnl/rule.h>

#include "base/address.h"
#include "base/buffer.h"
#include "base/result.h"

/* Set `socket` and zero the rest. */
struct nft_batch {
    int socket;
    struct buffer messages;
    struct nftnl_rule *rule; /* the one being written */
    bool failed;
};

/* errno tells the cause. Leaves an empty batch. */
MUST_USE struct result nft_commit(struct nft_batch *batch);

void nft_add_table(struct nft_batch *batch);
/* With a hook, it drops what no rule accepts. `hook` is -1 for a chain that is jumped to. */
void nft_add_chain(struct nft_batch *batch, const char *name, int hook);
void nft_flush_chain(struct nft_batch *batch, const char *name);

/* A set of `address . port`, in ranges. */
void nft_add_set(struct nft_batch *batch, const char *name, bool ipv4);
void nft_flush_set(struct nft_batch *batch, const char *name);
void nft_add_element(struct nft_batch *batch, const char *set, struct address address,
                     uint16_t first_port, uint16_t last_port);

/* A rule is its matches, then its actions, and ends with nft_end_rule(). */
void nft_begin_rule(struct nft_batch *batch, const char *chain);
void nft_match_protocol(struct nft_batch *batch, uint8_t protocol);
void nft_match_destination(struct nft_batch *batch, struct prefix prefix);
void nft_match_ports(struct nft_batch *batch, uint16_t first, uint16_t last);
void nft_match_icmp_types(struct nft_batch *batch, uint8_t first, uint8_t last);
void nft_match_set(struct nft_batch *batch, const char *name, bool ipv4);
void nft_match_mark(struct nft_batch *batch, uint32_t mark);
void nft_match_over_rate(struct nft_batch *batch, uint64_t bytes_per_second);
void nft_tproxy(struct nft_batch *batch, uint16_t port, uint32_t mark);
void nft_log(struct nft_batch *batch, uint16_t group);
void nft_reject(struct nft_batch *batch, bool with_reset);
/* `chain` is for NFT_GOTO and NFT_JUMP. */
void nft_verdict(struct nft_batch *batch, int verdict, const char *chain);
void nft_end_rule(struct nft_batch *batch);

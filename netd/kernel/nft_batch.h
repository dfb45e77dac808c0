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

/* Deleting one makes the kernel wait, so ask to replace it only if there may be one. */
void nft_add_table(struct nft_batch *batch, bool replaces);
/* False only if the kernel says that there is none in that chain, or no such chain. */
bool nft_has_rules(int socket, const char *chain);
/* One that is jumped to. */
void nft_add_chain(struct nft_batch *batch, const char *name);
/* These two drop what no rule accepts. The second sees a connection's first packet on its way out,
 * before others' NAT and before any filter. */
void nft_add_filter(struct nft_batch *batch, const char *name, int hook);
void nft_add_redirector(struct nft_batch *batch, const char *name);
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
void nft_match_tcp_flag(struct nft_batch *batch, uint8_t flag, bool is_set);
/* The destination, or the source, is an address of this namespace. */
void nft_match_local(struct nft_batch *batch, bool by_source);
void nft_match_reply(struct nft_batch *batch, bool is_reply);
/* Some of `bits` is set in the connection's NFT_CT_STATE or NFT_CT_STATUS. */
void nft_match_tracked(struct nft_batch *batch, uint32_t key, uint32_t bits);
void nft_tproxy(struct nft_batch *batch, uint16_t port);
void nft_redirect(struct nft_batch *batch, uint16_t port);
void nft_set_mark(struct nft_batch *batch, uint32_t mark);
void nft_log(struct nft_batch *batch, uint16_t group);
void nft_reject(struct nft_batch *batch, bool with_reset);
void nft_end_rule(struct nft_batch *batch);
/* The same, with a verdict. `chain` is for NFT_GOTO and NFT_JUMP. */
void nft_end_with(struct nft_batch *batch, int verdict, const char *chain);

/* The matches and actions of the rule that a batch is writing. */
#pragma once

#include "supervisor/kernel/nft_objects.h"

enum bit_state {
    BIT_CLEAR,
    BIT_SET,
};

enum packet_address {
    PACKET_DESTINATION,
    PACKET_SOURCE,
};

enum rejection {
    REJECT_WITH_ICMP,
    REJECT_WITH_RESET,
};

void nft_match_protocol(struct nft_batch *batch, uint8_t protocol);
void nft_match_destination(struct nft_batch *batch, struct prefix prefix);
void nft_match_ports(struct nft_batch *batch, uint16_t first, uint16_t last);
void nft_match_icmp_types(struct nft_batch *batch, uint8_t first, uint8_t last);
void nft_match_set(struct nft_batch *batch, const char *name, bool ipv4);
void nft_match_mark(struct nft_batch *batch, uint32_t mark);
void nft_match_mark_bits(struct nft_batch *batch, uint32_t bits);
void nft_match_other_mark(struct nft_batch *batch, uint32_t mark);
/* `key` is NFT_META_IIF or NFT_META_OIF. */
void nft_match_loopback(struct nft_batch *batch, uint32_t key);
/* A program's socket sent it, and not the kernel by itself. */
void nft_match_from_program(struct nft_batch *batch);
void nft_match_flag(struct nft_batch *batch, const char *name);
void nft_match_within_count(struct nft_batch *batch, uint32_t packets_per_second);
void nft_match_over_rate(struct nft_batch *batch, uint64_t bytes_per_second);
void nft_match_tcp_flag(struct nft_batch *batch, uint8_t flag, enum bit_state state);
/* The destination, or the source, is an address of this namespace. */
void nft_match_local(struct nft_batch *batch, enum packet_address which);
void nft_match_foreign_source(struct nft_batch *batch);
void nft_match_reply(struct nft_batch *batch, bool is_reply);
/* Some of `bits` is set in the connection's NFT_CT_STATE or NFT_CT_STATUS. */
void nft_match_tracked(struct nft_batch *batch, uint32_t key, uint32_t bits);
/* The packet starts a tracked flow. */
void nft_match_first_of_flow(struct nft_batch *batch);
void nft_raise_flag(struct nft_batch *batch, const char *name, uint64_t ms);
void nft_tproxy(struct nft_batch *batch, uint16_t port);
void nft_redirect(struct nft_batch *batch, uint16_t port);
void nft_set_mark(struct nft_batch *batch, uint32_t mark);
void nft_log(struct nft_batch *batch, uint16_t group);
void nft_reject(struct nft_batch *batch, enum rejection how);
/* Ends the rule with a verdict. `chain` is for NFT_GOTO and NFT_JUMP. */
void nft_end_with(struct nft_batch *batch, int verdict, const char *chain);

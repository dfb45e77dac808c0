/* Adds tables, chains, sets and rules to a batch. */
#pragma once

#include "netd/kernel/nft_batch.h"

enum {
    PRIORITY_FIRST = -300, /* before connections are tracked */
    PRIORITY_MANGLE = -150,
    PRIORITY_FILTER = 0,
};

/* The table keeps `note` for nft_read_note(), which takes NET_ADMIN and returns 0 without one. */
void nft_add_table(struct nft_batch *batch, uint32_t note);
uint32_t nft_read_note(int socket);

/* A chain that other chains jump to. */
void nft_add_chain(struct nft_batch *batch, const char *name);
/* These three chains drop what no rule accepts. The redirector sees a connection's first packet on
 * its way out, before others' NAT and before any filter. */
void nft_add_filter(struct nft_batch *batch, const char *name, int hook, int priority);
void nft_add_redirector(struct nft_batch *batch, const char *name);
void nft_add_egress_filter(struct nft_batch *batch, const char *name, const char *device);
void nft_flush_chain(struct nft_batch *batch, const char *name);

/* A set of `address . port`, in ranges. */
void nft_add_set(struct nft_batch *batch, const char *name, bool ipv4);
void nft_flush_set(struct nft_batch *batch, const char *name);
/* A set that serves as a flag, which packets raise for a time. */
void nft_add_flag(struct nft_batch *batch, const char *name);

/* A rule is its matches, then its actions (nft_rule.h), and ends with nft_end_rule(). */
void nft_begin_rule(struct nft_batch *batch, const char *chain);
void nft_end_rule(struct nft_batch *batch);

static inline uint8_t nft_address_size(bool ipv4)
{
    return ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

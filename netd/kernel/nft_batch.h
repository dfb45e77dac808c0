/* Builds changes to one of our tables. A failure on the way marks the
 * batch, and is reported when it is committed. */
#pragma once

#include <libnftnl/rule.h>

#include "base/address.h"
#include "base/buffer.h"
#include "base/result.h"

/* The last two are a sidecar's. */
enum nft_table {
    TABLE_OF_POLICY,  /* inet keyweir */
    TABLE_OF_DEVICES, /* netdev keyweir */
    TABLE_WHILE_LIVE, /* inet keyweir_live, which goes when the socket that made it is closed */
};

enum {
    PRIORITY_FIRST = -300, /* before connections are tracked */
    PRIORITY_MANGLE = -150,
    PRIORITY_FILTER = 0,
};

/* Set the first two and zero the rest. */
struct nft_batch {
    int socket;
    enum nft_table table;
    struct buffer messages;
    struct nftnl_rule *rule; /* the one being written */
    bool failed;
};

/* errno tells the cause. Leaves an empty batch. */
MUST_USE struct result nft_commit(struct nft_batch *batch);

/* Deleting one makes the kernel wait, so ask to replace it only if there may be one. The table
 * keeps `note` for nft_read_note(), which takes NET_ADMIN and returns 0 if there is none. */
void nft_add_table(struct nft_batch *batch, bool replaces, uint32_t note);
uint32_t nft_read_note(int socket);
/* There need not be one. */
void nft_remove_table(struct nft_batch *batch);
/* False only if the kernel says that there is none in that chain, or no such chain. */
bool nft_has_rules(int socket, enum nft_table table, const char *chain);
/* One that is jumped to. */
void nft_add_chain(struct nft_batch *batch, const char *name);
/* These three drop what no rule accepts. The second sees a connection's first packet on its way
 * out, before others' NAT and before any filter. */
void nft_add_filter(struct nft_batch *batch, const char *name, int hook, int priority);
void nft_add_redirector(struct nft_batch *batch, const char *name);
void nft_add_egress_filter(struct nft_batch *batch, const char *name, const char *device);
void nft_flush_chain(struct nft_batch *batch, const char *name);

/* A set of `address . port`, in ranges. */
void nft_add_set(struct nft_batch *batch, const char *name, bool ipv4);
void nft_flush_set(struct nft_batch *batch, const char *name);
void nft_add_element(struct nft_batch *batch, const char *set, struct address address,
                     uint16_t first_port, uint16_t last_port);

/* A set that serves as a flag, which packets raise for a time. */
void nft_add_flag(struct nft_batch *batch, const char *name);

/* A rule is its matches, then its actions (nft_rule.h), and ends with nft_end_rule(). */
void nft_begin_rule(struct nft_batch *batch, const char *chain);
void nft_end_rule(struct nft_batch *batch);

static inline uint8_t nft_address_size(bool ipv4)
{
    return ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

/* A batch of changes to one of our nftables tables. A failure on the way marks the batch, and is
 * reported when it is committed. nft_objects.h and nft_rule.h write most kinds of change. */
#pragma once

#include <libnftnl/rule.h>
#include <libnftnl/set.h>

#include "base/address.h"
#include "base/buffer.h"
#include "netd/kernel/netlink.h"

/* The last two are a sidecar's. */
enum nft_table {
    TABLE_OF_POLICY,  /* inet keyweir */
    TABLE_OF_DEVICES, /* netdev keyweir */
    TABLE_WHILE_LIVE, /* inet keyweir_live, which goes when the socket that made it is closed */
};

/* Set `socket` and `table`, and zero the rest. */
struct nft_batch {
    int socket; /* or -1, to only collect `messages` */
    enum nft_table table;
    struct buffer messages;
    struct nftnl_rule *rule; /* the one being written */
    bool failed;
};

/* Adds the `messages` that another batch has collected. */
void nft_append_all(struct nft_batch *batch, struct span messages);
/* The table need not exist. Removing one makes the kernel wait, so ask only if it may. */
void nft_remove_table(struct nft_batch *batch);
/* To a set that nft_add_set() has made. */
void nft_add_element(struct nft_batch *batch, const char *set, struct address address,
                     uint16_t first_port, uint16_t last_port);
/* errno tells the cause of a failure. Leaves an empty batch. */
MUST_USE struct result nft_commit(struct nft_batch *batch);

/* False only if the kernel says that the chain is empty or missing. */
bool nft_has_rules(int socket, enum nft_table table, const char *chain);

/* For writers of other kinds of change. */
const char *nft_table_name(enum nft_table table);
struct nlmsghdr *nft_begin_message(enum nft_table table, union netlink_request *request,
                                   uint16_t type, uint16_t flags);
void nft_begin_table_message(enum nft_table table, union netlink_request *request, uint16_t type);
/* NULL without memory, which marks the batch. */
struct nftnl_set *nft_set_named(struct nft_batch *batch, const char *name);
void nft_append(struct nft_batch *batch, const struct nlmsghdr *message);

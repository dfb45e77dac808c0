/* Sends changes to our nftables tables in transactions, and adds elements to their sets. */
#include "netd/kernel/nft_batch.h"

#include <errno.h>
#include <libnftnl/set.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

enum {
    /* A transaction must fit the socket's buffer, whose default limit is 208 KiB. */
    TRANSACTION_MAX = 128 << 10,
};

static const struct {
    const char *name;
    uint16_t family;
} tables[] = {
    [TABLE_OF_POLICY] = {.name = "keyweir", .family = NFPROTO_INET},
    [TABLE_OF_DEVICES] = {.name = "keyweir", .family = NFPROTO_NETDEV},
    [TABLE_WHILE_LIVE] = {.name = "keyweir_live", .family = NFPROTO_INET},
};

const char *nft_table_name(enum nft_table table)
{
    return tables[table].name;
}

struct nlmsghdr *nft_begin_message(enum nft_table table, union netlink_request *request,
                                   uint16_t type, uint16_t flags)
{
    memset(request, 0, sizeof *request);
    return nftnl_nlmsg_build_hdr(request->bytes, type, tables[table].family, flags, 0);
}

static void send_transaction(struct nft_batch *batch)
{
    CLEANUP(buffer_free) struct buffer whole = {0};
    union netlink_request mark = {0};

    nftnl_batch_begin(mark.bytes, 0);
    buffer_add(&whole, netlink_bytes(&mark));
    buffer_add(&whole, buffer_span(&batch->messages));
    nftnl_batch_end(mark.bytes, 0);
    buffer_add(&whole, netlink_bytes(&mark));
    if (!batch->failed && (whole.failed || batch->messages.failed))
        errno = ENOMEM;
    batch->failed = batch->failed || whole.failed || batch->messages.failed ||
                    result_failed(netlink_send(batch->socket, buffer_span(&whole)));
    buffer_free(&batch->messages);
}

/* A batch of hundreds of rules is split into several transactions. */
void nft_append(struct nft_batch *batch, const struct nlmsghdr *message)
{
    buffer_add(&batch->messages, span_bytes(message, NLMSG_ALIGN(message->nlmsg_len)));
    if (batch->messages.len > TRANSACTION_MAX && batch->socket >= 0)
        send_transaction(batch);
}

void nft_append_all(struct nft_batch *batch, struct span messages)
{
    int left = (int)messages.len;

    for (const struct nlmsghdr *message = (const void *)messages.data; mnl_nlmsg_ok(message, left);
         message = mnl_nlmsg_next(message, &left))
        nft_append(batch, message);
}

struct result nft_commit(struct nft_batch *batch)
{
    if (batch->messages.len || batch->messages.failed)
        send_transaction(batch);
    return result_from(!batch->failed);
}

void nft_begin_table_message(enum nft_table table, union netlink_request *request, uint16_t type)
{
    mnl_attr_put_strz(
        nft_begin_message(table, request, type, type == NFT_MSG_NEWTABLE ? NLM_F_CREATE : 0),
        NFTA_TABLE_NAME, tables[table].name);
}

void nft_remove_table(struct nft_batch *batch)
{
    union netlink_request request;

    /* Only a table that exists can be deleted. */
    nft_begin_table_message(batch->table, &request, NFT_MSG_NEWTABLE);
    nft_append(batch, &request.header);
    nft_begin_table_message(batch->table, &request, NFT_MSG_DELTABLE);
    nft_append(batch, &request.header);
}

static int note_rule(const struct nlmsghdr *rule, void *has_rules)
{
    (void)rule;
    *(bool *)has_rules = true;
    return MNL_CB_OK;
}

bool nft_has_rules(int socket, enum nft_table table, const char *chain)
{
    union netlink_request request;
    struct nlmsghdr *header = nft_begin_message(table, &request, NFT_MSG_GETRULE, NLM_F_DUMP);
    bool has_rules = false;

    mnl_attr_put_strz(header, NFTA_RULE_TABLE, tables[table].name);
    mnl_attr_put_strz(header, NFTA_RULE_CHAIN, chain);
    return result_failed(netlink_list(socket, &request, note_rule, &has_rules)) || has_rules;
}

struct nftnl_set *nft_set_named(struct nft_batch *batch, const char *name)
{
    struct nftnl_set *set = nftnl_set_alloc();

    batch->failed |= !set;
    if (set) {
        nftnl_set_set_str(set, NFTNL_SET_TABLE, tables[batch->table].name);
        nftnl_set_set_str(set, NFTNL_SET_NAME, name);
    }
    return set;
}

static void set_key(struct nftnl_set_elem *element, uint16_t which, struct address address,
                    uint16_t port)
{
    uint8_t key[sizeof address.bytes + NFT_REG32_SIZE] = {[16] = port >> 8, port & 0xff};
    size_t skipped = address_is_ipv4(address) ? IPV4_OFFSET : 0;

    memcpy(key, address.bytes, sizeof address.bytes);
    nftnl_set_elem_set(element, which, key + skipped, (uint32_t)(sizeof key - skipped));
}

void nft_add_element(struct nft_batch *batch, const char *set, struct address address,
                     uint16_t first_port, uint16_t last_port)
{
    struct nftnl_set *list = nft_set_named(batch, set);
    struct nftnl_set_elem *element = list ? nftnl_set_elem_alloc() : NULL;
    union netlink_request request;

    batch->failed |= !element;
    if (element) {
        set_key(element, NFTNL_SET_ELEM_KEY, address, first_port);
        set_key(element, NFTNL_SET_ELEM_KEY_END, address, last_port);
        nftnl_set_elem_add(list, element);
        nftnl_set_elems_nlmsg_build_payload(
            nft_begin_message(batch->table, &request, NFT_MSG_NEWSETELEM, NLM_F_CREATE), list);
        nft_append(batch, &request.header);
    }
    if (list)
        nftnl_set_free(list);
}

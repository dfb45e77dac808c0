/* Writes the netlink messages that make tables, chains, sets and rules. */
#include "supervisor/kernel/nft_objects.h"

#include <libnftnl/chain.h>
#include <libnftnl/set.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

enum {
    /* The numbers by which `nft list` knows how to print a key. */
    TYPE_IPV4 = 7,
    TYPE_IPV6 = 8,
    TYPE_PORT = 13,
    TYPE_MARK = 19,
    TYPE_BITS = 6,
    /* A table's user data is a list of type, length and value. `nft` skips this type. */
    NOTE_TYPE = 0x6b,
    NOTE_HEADER_SIZE = 2,
};

/* Tells the sets of one transaction apart. */
static uint32_t last_set_id;

void nft_add_table(struct nft_batch *batch, uint32_t note)
{
    uint8_t data[NOTE_HEADER_SIZE + sizeof note] = {NOTE_TYPE, sizeof note};
    uint32_t flags = batch->table == TABLE_WHILE_LIVE ? NFT_TABLE_F_OWNER : 0;
    union netlink_request request;

    memcpy(data + NOTE_HEADER_SIZE, &note, sizeof note);
    nft_begin_table_message(batch->table, &request, NFT_MSG_NEWTABLE);
    mnl_attr_put_u32(&request.header, NFTA_TABLE_FLAGS, htonl(flags));
    mnl_attr_put(&request.header, NFTA_TABLE_USERDATA, sizeof data, data);
    nft_append(batch, &request.header);
}

uint32_t nft_read_note(int socket)
{
    union netlink_request message;
    uint32_t note = 0;

    nft_begin_table_message(TABLE_OF_POLICY, &message, NFT_MSG_GETTABLE);
    if (result_failed(netlink_ask(socket, &message)))
        return 0;

    struct span data =
        netlink_value(netlink_find(netlink_attributes(&message.header, sizeof(struct nfgenmsg)),
                                   NFTA_TABLE_USERDATA, NOTE_HEADER_SIZE + sizeof note));

    if (data.len && data.data[0] == NOTE_TYPE)
        memcpy(&note, data.data + NOTE_HEADER_SIZE, sizeof note);
    return note;
}

static void add_chain(struct nft_batch *batch, const char *name, const char *type, int hook,
                      int priority, const char *device)
{
    struct nftnl_chain *chain = nftnl_chain_alloc();
    union netlink_request request;

    batch->failed |= !chain;
    if (!chain)
        return;
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, nft_table_name(batch->table));
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
    if (type) {
        nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type);
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, (uint32_t)hook);
        nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, NF_DROP);
    }
    if (device)
        nftnl_chain_set_str(chain, NFTNL_CHAIN_DEV, device);
    nftnl_chain_nlmsg_build_payload(
        nft_begin_message(batch->table, &request, NFT_MSG_NEWCHAIN, NLM_F_CREATE), chain);
    nftnl_chain_free(chain);
    nft_append(batch, &request.header);
}

void nft_add_chain(struct nft_batch *batch, const char *name)
{
    add_chain(batch, name, NULL, 0, 0, NULL);
}

void nft_add_filter(struct nft_batch *batch, const char *name, int hook, int priority)
{
    add_chain(batch, name, "filter", hook, priority, NULL);
}

void nft_add_redirector(struct nft_batch *batch, const char *name)
{
    add_chain(batch, name, "nat", NF_INET_LOCAL_OUT, PRIORITY_MANGLE, NULL);
}

void nft_add_egress_filter(struct nft_batch *batch, const char *name, const char *device)
{
    add_chain(batch, name, "filter", NF_NETDEV_EGRESS, PRIORITY_FILTER, device);
}

void nft_flush_chain(struct nft_batch *batch, const char *name)
{
    union netlink_request request;

    mnl_attr_put_strz(nft_begin_message(batch->table, &request, NFT_MSG_DELRULE, 0),
                      NFTA_RULE_TABLE, nft_table_name(batch->table));
    mnl_attr_put_strz(&request.header, NFTA_RULE_CHAIN, name);
    nft_append(batch, &request.header);
}

void nft_add_set(struct nft_batch *batch, const char *name, bool ipv4)
{
    struct nftnl_set *set = nft_set_named(batch, name);
    uint8_t fields[NFT_REG32_COUNT] = {nft_address_size(ipv4), sizeof(uint16_t)};
    union netlink_request request;

    if (!set)
        return;
    nftnl_set_set_u32(set, NFTNL_SET_ID, ++last_set_id);
    nftnl_set_set_u32(set, NFTNL_SET_FLAGS, NFT_SET_INTERVAL | NFT_SET_CONCAT);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_TYPE,
                      (ipv4 ? TYPE_IPV4 : TYPE_IPV6) << TYPE_BITS | TYPE_PORT);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_LEN, nft_address_size(ipv4) + NFT_REG32_SIZE);
    nftnl_set_set_data(set, NFTNL_SET_DESC_CONCAT, fields, sizeof fields);
    nftnl_set_nlmsg_build_payload(
        nft_begin_message(batch->table, &request, NFT_MSG_NEWSET, NLM_F_CREATE), set);
    nftnl_set_free(set);
    nft_append(batch, &request.header);
}

void nft_add_flag(struct nft_batch *batch, const char *name)
{
    struct nftnl_set *set = nft_set_named(batch, name);
    union netlink_request request;

    if (!set)
        return;
    nftnl_set_set_u32(set, NFTNL_SET_ID, ++last_set_id);
    nftnl_set_set_u32(set, NFTNL_SET_FLAGS, NFT_SET_TIMEOUT | NFT_SET_EVAL);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_TYPE, TYPE_MARK);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_LEN, sizeof(uint32_t));
    nftnl_set_nlmsg_build_payload(
        nft_begin_message(batch->table, &request, NFT_MSG_NEWSET, NLM_F_CREATE), set);
    nftnl_set_free(set);
    nft_append(batch, &request.header);
}

void nft_flush_set(struct nft_batch *batch, const char *name)
{
    union netlink_request request;

    mnl_attr_put_strz(nft_begin_message(batch->table, &request, NFT_MSG_DELSETELEM, 0),
                      NFTA_SET_ELEM_LIST_TABLE, nft_table_name(batch->table));
    mnl_attr_put_strz(&request.header, NFTA_SET_ELEM_LIST_SET, name);
    nft_append(batch, &request.header);
}

void nft_begin_rule(struct nft_batch *batch, const char *chain)
{
    batch->rule = nftnl_rule_alloc();
    batch->failed |= !batch->rule;
    if (batch->rule) {
        nftnl_rule_set_str(batch->rule, NFTNL_RULE_TABLE, nft_table_name(batch->table));
        nftnl_rule_set_str(batch->rule, NFTNL_RULE_CHAIN, chain);
    }
}

void nft_end_rule(struct nft_batch *batch)
{
    union netlink_request request;

    if (!batch->rule)
        return;
    nftnl_rule_nlmsg_build_payload(
        nft_begin_message(batch->table, &request, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND),
        batch->rule);
    nftnl_rule_free(MOVE(batch->rule));
    nft_append(batch, &request.header);
}

#include "netd/kernel/nft_batch.h"

#include <errno.h>
#include <libnftnl/chain.h>
#include <libnftnl/set.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "netd/kernel/netlink.h"

enum {
    /* A transaction must fit the socket's buffer, whose default limit is 208 KiB. */
    TRANSACTION_MAX = 128 << 10,
    /* The numbers by which `nft list` knows how to print a key. */
    TYPE_IPV4 = 7,
    TYPE_IPV6 = 8,
    TYPE_PORT = 13,
    TYPE_MARK = 19,
    TYPE_BITS = 6,
    /* A table's user data is a list of type, length and value. `nft` passes over this type. */
    NOTE_TYPE = 0x6b,
    NOTE_HEADER_SIZE = 2,
};

static const struct {
    const char *name;
    uint16_t family;
    uint32_t flags;
} tables[] = {
    [TABLE_OF_POLICY] = {"keyweir", NFPROTO_INET},
    [TABLE_OF_DEVICES] = {"keyweir", NFPROTO_NETDEV},
    [TABLE_WHILE_LIVE] = {"keyweir_live", NFPROTO_INET, NFT_TABLE_F_OWNER},
};

/* Tells the sets of one transaction apart. */
static uint32_t last_set_id;

static struct nlmsghdr *begin(enum nft_table table, union netlink_request *request, uint16_t type,
                              uint16_t flags)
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
static void append(struct nft_batch *batch, const union netlink_request *request)
{
    buffer_add(&batch->messages, netlink_bytes(request));
    if (batch->messages.len > TRANSACTION_MAX)
        send_transaction(batch);
}

struct result nft_commit(struct nft_batch *batch)
{
    if (batch->messages.len || batch->messages.failed)
        send_transaction(batch);
    return result_from(!batch->failed);
}

static void begin_about_table(enum nft_table table, union netlink_request *request, uint16_t type)
{
    mnl_attr_put_strz(begin(table, request, type, type == NFT_MSG_NEWTABLE ? NLM_F_CREATE : 0),
                      NFTA_TABLE_NAME, tables[table].name);
}

void nft_remove_table(struct nft_batch *batch)
{
    union netlink_request request;

    /* Only a table that exists can be deleted. */
    begin_about_table(batch->table, &request, NFT_MSG_NEWTABLE);
    append(batch, &request);
    begin_about_table(batch->table, &request, NFT_MSG_DELTABLE);
    append(batch, &request);
}

void nft_add_table(struct nft_batch *batch, bool replaces, uint32_t note)
{
    uint8_t data[NOTE_HEADER_SIZE + sizeof note] = {NOTE_TYPE, sizeof note};
    union netlink_request request;

    if (replaces)
        nft_remove_table(batch);
    memcpy(data + NOTE_HEADER_SIZE, &note, sizeof note);
    begin_about_table(batch->table, &request, NFT_MSG_NEWTABLE);
    mnl_attr_put_u32(&request.header, NFTA_TABLE_FLAGS, htonl(tables[batch->table].flags));
    mnl_attr_put(&request.header, NFTA_TABLE_USERDATA, sizeof data, data);
    append(batch, &request);
}

uint32_t nft_read_note(int socket)
{
    union netlink_request message;
    uint32_t note = 0;

    begin_about_table(TABLE_OF_POLICY, &message, NFT_MSG_GETTABLE);
    if (result_failed(netlink_ask(socket, &message)))
        return 0;

    struct span data =
        netlink_value(netlink_find(netlink_attributes(&message.header, sizeof(struct nfgenmsg)),
                                   NFTA_TABLE_USERDATA, NOTE_HEADER_SIZE + sizeof note));

    if (data.len && data.data[0] == NOTE_TYPE)
        memcpy(&note, data.data + NOTE_HEADER_SIZE, sizeof note);
    return note;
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
    struct nlmsghdr *header = begin(table, &request, NFT_MSG_GETRULE, NLM_F_DUMP);
    bool has_rules = false;

    mnl_attr_put_strz(header, NFTA_RULE_TABLE, tables[table].name);
    mnl_attr_put_strz(header, NFTA_RULE_CHAIN, chain);
    return result_failed(netlink_list(socket, &request, note_rule, &has_rules)) || has_rules;
}

static void add_chain(struct nft_batch *batch, const char *name, const char *type, int hook,
                      int priority, const char *device)
{
    struct nftnl_chain *chain = nftnl_chain_alloc();
    union netlink_request request;

    batch->failed |= !chain;
    if (!chain)
        return;
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, tables[batch->table].name);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
    if (type) {
        nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type);
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, (uint32_t)hook);
        nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, NF_DROP);
    }
    if (device)
        nftnl_chain_set_str(chain, NFTNL_CHAIN_DEV, device);
    nftnl_chain_nlmsg_build_payload(begin(batch->table, &request, NFT_MSG_NEWCHAIN, NLM_F_CREATE),
                                    chain);
    nftnl_chain_free(chain);
    append(batch, &request);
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

    mnl_attr_put_strz(begin(batch->table, &request, NFT_MSG_DELRULE, 0), NFTA_RULE_TABLE,
                      tables[batch->table].name);
    mnl_attr_put_strz(&request.header, NFTA_RULE_CHAIN, name);
    append(batch, &request);
}

static struct nftnl_set *set_named(struct nft_batch *batch, const char *name)
{
    struct nftnl_set *set = nftnl_set_alloc();

    batch->failed |= !set;
    if (set) {
        nftnl_set_set_str(set, NFTNL_SET_TABLE, tables[batch->table].name);
        nftnl_set_set_str(set, NFTNL_SET_NAME, name);
    }
    return set;
}

void nft_add_set(struct nft_batch *batch, const char *name, bool ipv4)
{
    struct nftnl_set *set = set_named(batch, name);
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
    nftnl_set_nlmsg_build_payload(begin(batch->table, &request, NFT_MSG_NEWSET, NLM_F_CREATE), set);
    nftnl_set_free(set);
    append(batch, &request);
}

void nft_add_flag(struct nft_batch *batch, const char *name)
{
    struct nftnl_set *set = set_named(batch, name);
    union netlink_request request;

    if (!set)
        return;
    nftnl_set_set_u32(set, NFTNL_SET_ID, ++last_set_id);
    nftnl_set_set_u32(set, NFTNL_SET_FLAGS, NFT_SET_TIMEOUT | NFT_SET_EVAL);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_TYPE, TYPE_MARK);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_LEN, sizeof(uint32_t));
    nftnl_set_nlmsg_build_payload(begin(batch->table, &request, NFT_MSG_NEWSET, NLM_F_CREATE), set);
    nftnl_set_free(set);
    append(batch, &request);
}

void nft_flush_set(struct nft_batch *batch, const char *name)
{
    union netlink_request request;

    mnl_attr_put_strz(begin(batch->table, &request, NFT_MSG_DELSETELEM, 0),
                      NFTA_SET_ELEM_LIST_TABLE, tables[batch->table].name);
    mnl_attr_put_strz(&request.header, NFTA_SET_ELEM_LIST_SET, name);
    append(batch, &request);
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
    struct nftnl_set *list = set_named(batch, set);
    struct nftnl_set_elem *element = list ? nftnl_set_elem_alloc() : NULL;
    union netlink_request request;

    batch->failed |= !element;
    if (element) {
        set_key(element, NFTNL_SET_ELEM_KEY, address, first_port);
        set_key(element, NFTNL_SET_ELEM_KEY_END, address, last_port);
        nftnl_set_elem_add(list, element);
        nftnl_set_elems_nlmsg_build_payload(
            begin(batch->table, &request, NFT_MSG_NEWSETELEM, NLM_F_CREATE), list);
        append(batch, &request);
    }
    if (list)
        nftnl_set_free(list);
}

void nft_begin_rule(struct nft_batch *batch, const char *chain)
{
    batch->rule = nftnl_rule_alloc();
    batch->failed |= !batch->rule;
    if (batch->rule) {
        nftnl_rule_set_str(batch->rule, NFTNL_RULE_TABLE, tables[batch->table].name);
        nftnl_rule_set_str(batch->rule, NFTNL_RULE_CHAIN, chain);
    }
}

void nft_end_rule(struct nft_batch *batch)
{
    union netlink_request request;

    if (!batch->rule)
        return;
    nftnl_rule_nlmsg_build_payload(
        begin(batch->table, &request, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND), batch->rule);
    nftnl_rule_free(MOVE(batch->rule));
    append(batch, &request);
}

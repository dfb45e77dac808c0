#include "netd/kernel/nft_batch.h"

#include <errno.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/set.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>

#include "netd/kernel/netlink.h"

#define TABLE "keyweir"

enum {
    PRIORITY_MANGLE = -150,
    PRIORITY_FILTER = 0,
    /* A transaction must fit the socket's buffer, whose default limit is 208 KiB. */
    TRANSACTION_MAX = 128 << 10,
    /* The numbers by which `nft list` knows how to print a key. */
    TYPE_IPV4 = 7,
    TYPE_IPV6 = 8,
    TYPE_PORT = 13,
    TYPE_BITS = 6,
    /* Offsets in the headers. */
    IPV4_DESTINATION = 16,
    IPV6_DESTINATION = 24,
    DESTINATION_PORT = 2,
    TCP_FLAGS = 13,
};

static struct nlmsghdr *begin(union netlink_request *request, uint16_t type, uint16_t flags)
{
    memset(request, 0, sizeof *request);
    return nftnl_nlmsg_build_hdr(request->bytes, type, NFPROTO_INET, flags, 0);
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

void nft_add_table(struct nft_batch *batch, bool replaces)
{
    union netlink_request request;

    /* Only a table that exists can be deleted. */
    for (int step = 0; step < (replaces ? 3 : 1); step++) {
        mnl_attr_put_strz(step == 1 ? begin(&request, NFT_MSG_DELTABLE, 0)
                                    : begin(&request, NFT_MSG_NEWTABLE, NLM_F_CREATE),
                          NFTA_TABLE_NAME, TABLE);
        append(batch, &request);
    }
}

static int note_rule(const struct nlmsghdr *rule, void *has_rules)
{
    (void)rule;
    *(bool *)has_rules = true;
    return MNL_CB_OK;
}

bool nft_has_rules(int socket, const char *chain)
{
    union netlink_request request;
    struct nlmsghdr *header = begin(&request, NFT_MSG_GETRULE, NLM_F_DUMP);
    bool has_rules = false;

    mnl_attr_put_strz(header, NFTA_RULE_TABLE, TABLE);
    mnl_attr_put_strz(header, NFTA_RULE_CHAIN, chain);
    return result_failed(netlink_list(socket, &request, note_rule, &has_rules)) || has_rules;
}

static void add_chain(struct nft_batch *batch, const char *name, const char *type, int hook,
                      int priority)
{
    struct nftnl_chain *chain = nftnl_chain_alloc();
    union netlink_request request;

    batch->failed |= !chain;
    if (!chain)
        return;
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
    if (type) {
        nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type);
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, (uint32_t)hook);
        nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, NF_DROP);
    }
    nftnl_chain_nlmsg_build_payload(begin(&request, NFT_MSG_NEWCHAIN, NLM_F_CREATE), chain);
    nftnl_chain_free(chain);
    append(batch, &request);
}

void nft_add_chain(struct nft_batch *batch, const char *name)
{
    add_chain(batch, name, NULL, 0, 0);
}

void nft_add_filter(struct nft_batch *batch, const char *name, int hook)
{
    add_chain(batch, name, "filter", hook,
              hook == NF_INET_PRE_ROUTING ? PRIORITY_MANGLE : PRIORITY_FILTER);
}

void nft_add_redirector(struct nft_batch *batch, const char *name)
{
    add_chain(batch, name, "nat", NF_INET_LOCAL_OUT, PRIORITY_MANGLE);
}

void nft_flush_chain(struct nft_batch *batch, const char *name)
{
    union netlink_request request;

    mnl_attr_put_strz(begin(&request, NFT_MSG_DELRULE, 0), NFTA_RULE_TABLE, TABLE);
    mnl_attr_put_strz(&request.header, NFTA_RULE_CHAIN, name);
    append(batch, &request);
}

static struct nftnl_set *set_named(struct nft_batch *batch, const char *name)
{
    struct nftnl_set *set = nftnl_set_alloc();

    batch->failed |= !set;
    if (set) {
        nftnl_set_set_str(set, NFTNL_SET_TABLE, TABLE);
        nftnl_set_set_str(set, NFTNL_SET_NAME, name);
    }
    return set;
}

static uint8_t address_size(bool ipv4)
{
    return ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

void nft_add_set(struct nft_batch *batch, const char *name, bool ipv4)
{
    static uint32_t last_id;
    struct nftnl_set *set = set_named(batch, name);
    uint8_t fields[NFT_REG32_COUNT] = {address_size(ipv4), sizeof(uint16_t)};
    union netlink_request request;

    if (!set)
        return;
    nftnl_set_set_u32(set, NFTNL_SET_ID, ++last_id);
    nftnl_set_set_u32(set, NFTNL_SET_FLAGS, NFT_SET_INTERVAL | NFT_SET_CONCAT);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_TYPE,
                      (ipv4 ? TYPE_IPV4 : TYPE_IPV6) << TYPE_BITS | TYPE_PORT);
    nftnl_set_set_u32(set, NFTNL_SET_KEY_LEN, address_size(ipv4) + NFT_REG32_SIZE);
    nftnl_set_set_data(set, NFTNL_SET_DESC_CONCAT, fields, sizeof fields);
    nftnl_set_nlmsg_build_payload(begin(&request, NFT_MSG_NEWSET, NLM_F_CREATE), set);
    nftnl_set_free(set);
    append(batch, &request);
}

void nft_flush_set(struct nft_batch *batch, const char *name)
{
    union netlink_request request;

    mnl_attr_put_strz(begin(&request, NFT_MSG_DELSETELEM, 0), NFTA_SET_ELEM_LIST_TABLE, TABLE);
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
        nftnl_set_elems_nlmsg_build_payload(begin(&request, NFT_MSG_NEWSETELEM, NLM_F_CREATE),
                                            list);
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
        nftnl_rule_set_str(batch->rule, NFTNL_RULE_TABLE, TABLE);
        nftnl_rule_set_str(batch->rule, NFTNL_RULE_CHAIN, chain);
    }
}

void nft_end_rule(struct nft_batch *batch)
{
    union netlink_request request;

    if (!batch->rule)
        return;
    nftnl_rule_nlmsg_build_payload(begin(&request, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND),
                                   batch->rule);
    nftnl_rule_free(MOVE(batch->rule));
    append(batch, &request);
}

/* One attribute of an expression: `bytes` if it has any, else `number`. */
struct attribute {
    uint16_t type;
    uint32_t number;
    struct span bytes;
};

#define ADD_EXPRESSION(batch, name, ...) \
    add_expression(batch, name, (const struct attribute[]){__VA_ARGS__, {0}})

static void add_expression(struct nft_batch *batch, const char *name, const struct attribute *list)
{
    struct nftnl_expr *expression = batch->rule ? nftnl_expr_alloc(name) : NULL;

    batch->failed |= !expression;
    if (!expression)
        return;
    for (; list->type; list++)
        if (list->bytes.len)
            nftnl_expr_set(expression, list->type, list->bytes.data, (uint32_t)list->bytes.len);
        else
            nftnl_expr_set_u32(expression, list->type, list->number);
    nftnl_rule_add_expr(batch->rule, expression);
}

static void compare(struct nft_batch *batch, uint32_t operation, const void *value, size_t size)
{
    ADD_EXPRESSION(batch, "cmp", {NFTNL_EXPR_CMP_SREG, NFT_REG_1}, {NFTNL_EXPR_CMP_OP, operation},
                   {NFTNL_EXPR_CMP_DATA, .bytes = span_bytes(value, size)});
}

static void compare_range(struct nft_batch *batch, const void *first, const void *last, size_t size)
{
    if (memcmp(first, last, size) == 0) {
        compare(batch, NFT_CMP_EQ, first, size);
        return;
    }
    compare(batch, NFT_CMP_GTE, first, size);
    compare(batch, NFT_CMP_LTE, last, size);
}

static void match_meta(struct nft_batch *batch, uint32_t key, const void *value, size_t size)
{
    ADD_EXPRESSION(batch, "meta", {NFTNL_EXPR_META_KEY, key}, {NFTNL_EXPR_META_DREG, NFT_REG_1});
    compare(batch, NFT_CMP_EQ, value, size);
}

static void load(struct nft_batch *batch, uint32_t base, uint32_t offset, uint32_t size,
                 uint32_t into)
{
    ADD_EXPRESSION(batch, "payload", {NFTNL_EXPR_PAYLOAD_BASE, base},
                   {NFTNL_EXPR_PAYLOAD_OFFSET, offset}, {NFTNL_EXPR_PAYLOAD_LEN, size},
                   {NFTNL_EXPR_PAYLOAD_DREG, into});
}

static void load_destination(struct nft_batch *batch, bool ipv4)
{
    match_meta(batch, NFT_META_NFPROTO, &(uint8_t){ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6}, 1);
    load(batch, NFT_PAYLOAD_NETWORK_HEADER, ipv4 ? IPV4_DESTINATION : IPV6_DESTINATION,
         address_size(ipv4), NFT_REG_1);
}

static void load_value(struct nft_batch *batch, const void *value, size_t size)
{
    ADD_EXPRESSION(batch, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_1},
                   {NFTNL_EXPR_IMM_DATA, .bytes = span_bytes(value, size)});
}

void nft_match_protocol(struct nft_batch *batch, uint8_t protocol)
{
    match_meta(batch, NFT_META_L4PROTO, &protocol, sizeof protocol);
}

void nft_match_mark(struct nft_batch *batch, uint32_t mark)
{
    match_meta(batch, NFT_META_MARK, &mark, sizeof mark);
}

void nft_match_destination(struct nft_batch *batch, struct prefix prefix)
{
    bool ipv4 = address_is_ipv4(prefix.address);
    size_t skipped = ipv4 ? IPV4_OFFSET : 0;
    struct address first = prefix_first(prefix);
    struct address last = prefix_last(prefix);

    load_destination(batch, ipv4);
    compare_range(batch, first.bytes + skipped, last.bytes + skipped, address_size(ipv4));
}

void nft_match_ports(struct nft_batch *batch, uint16_t first, uint16_t last)
{
    load(batch, NFT_PAYLOAD_TRANSPORT_HEADER, DESTINATION_PORT, sizeof first, NFT_REG_1);
    compare_range(batch, &(uint16_t){htons(first)}, &(uint16_t){htons(last)}, sizeof first);
}

void nft_match_icmp_types(struct nft_batch *batch, uint8_t first, uint8_t last)
{
    load(batch, NFT_PAYLOAD_TRANSPORT_HEADER, 0, sizeof first, NFT_REG_1);
    compare_range(batch, &first, &last, sizeof first);
}

void nft_match_set(struct nft_batch *batch, const char *name, bool ipv4)
{
    load_destination(batch, ipv4);
    load(batch, NFT_PAYLOAD_TRANSPORT_HEADER, DESTINATION_PORT, sizeof(uint16_t),
         NFT_REG32_00 + address_size(ipv4) / NFT_REG32_SIZE);
    ADD_EXPRESSION(batch, "lookup", {NFTNL_EXPR_LOOKUP_SREG, NFT_REG_1},
                   {NFTNL_EXPR_LOOKUP_SET, .bytes = span_bytes(name, strlen(name) + 1)});
}

static void compare_bits(struct nft_batch *batch, const void *bits, size_t size, bool are_set)
{
    static const uint32_t zero;

    ADD_EXPRESSION(batch, "bitwise", {NFTNL_EXPR_BITWISE_SREG, NFT_REG_1},
                   {NFTNL_EXPR_BITWISE_DREG, NFT_REG_1}, {NFTNL_EXPR_BITWISE_LEN, (uint32_t)size},
                   {NFTNL_EXPR_BITWISE_MASK, .bytes = span_bytes(bits, size)},
                   {NFTNL_EXPR_BITWISE_XOR, .bytes = span_bytes(&zero, size)});
    compare(batch, are_set ? NFT_CMP_NEQ : NFT_CMP_EQ, &zero, size);
}

void nft_match_tcp_flag(struct nft_batch *batch, uint8_t flag, bool is_set)
{
    nft_match_protocol(batch, IPPROTO_TCP);
    load(batch, NFT_PAYLOAD_TRANSPORT_HEADER, TCP_FLAGS, sizeof flag, NFT_REG_1);
    compare_bits(batch, &flag, sizeof flag, is_set);
}

void nft_match_local(struct nft_batch *batch, bool by_source)
{
    ADD_EXPRESSION(batch, "fib", {NFTNL_EXPR_FIB_DREG, NFT_REG_1},
                   {NFTNL_EXPR_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE},
                   {NFTNL_EXPR_FIB_FLAGS, by_source ? NFTA_FIB_F_SADDR : NFTA_FIB_F_DADDR});
    compare(batch, NFT_CMP_EQ, &(uint32_t){RTN_LOCAL}, sizeof(uint32_t));
}

static void load_tracked(struct nft_batch *batch, uint32_t key)
{
    ADD_EXPRESSION(batch, "ct", {NFTNL_EXPR_CT_KEY, key}, {NFTNL_EXPR_CT_DREG, NFT_REG_1});
}

void nft_match_reply(struct nft_batch *batch, bool is_reply)
{
    load_tracked(batch, NFT_CT_DIRECTION);
    compare(batch, NFT_CMP_EQ, &(uint8_t){is_reply ? IP_CT_DIR_REPLY : IP_CT_DIR_ORIGINAL}, 1);
}

void nft_match_tracked(struct nft_batch *batch, uint32_t key, uint32_t bits)
{
    load_tracked(batch, key);
    compare_bits(batch, &bits, sizeof bits, true);
}

void nft_match_over_rate(struct nft_batch *batch, uint64_t bytes_per_second)
{
    ADD_EXPRESSION(
        batch, "limit",
        {NFTNL_EXPR_LIMIT_RATE, .bytes = span_bytes(&bytes_per_second, sizeof(uint64_t))},
        {NFTNL_EXPR_LIMIT_UNIT, .bytes = span_bytes(&(uint64_t){1}, sizeof(uint64_t))},
        {NFTNL_EXPR_LIMIT_TYPE, NFT_LIMIT_PKT_BYTES}, {NFTNL_EXPR_LIMIT_FLAGS, NFT_LIMIT_F_INV});
}

void nft_tproxy(struct nft_batch *batch, uint16_t port)
{
    load_value(batch, &(uint16_t){htons(port)}, sizeof port);
    ADD_EXPRESSION(batch, "tproxy", {NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_UNSPEC},
                   {NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1});
}

void nft_redirect(struct nft_batch *batch, uint16_t port)
{
    load_value(batch, &(uint16_t){htons(port)}, sizeof port);
    ADD_EXPRESSION(batch, "redir", {NFTNL_EXPR_REDIR_REG_PROTO_MIN, NFT_REG_1});
}

void nft_set_mark(struct nft_batch *batch, uint32_t mark)
{
    load_value(batch, &mark, sizeof mark);
    ADD_EXPRESSION(batch, "meta", {NFTNL_EXPR_META_KEY, NFT_META_MARK},
                   {NFTNL_EXPR_META_SREG, NFT_REG_1});
}

void nft_log(struct nft_batch *batch, uint16_t group)
{
    ADD_EXPRESSION(batch, "log", {NFTNL_EXPR_LOG_GROUP, .bytes = span_bytes(&group, sizeof group)});
}

void nft_reject(struct nft_batch *batch, bool with_reset)
{
    uint8_t code = with_reset ? 0 : NFT_REJECT_ICMPX_ADMIN_PROHIBITED;

    ADD_EXPRESSION(
        batch, "reject",
        {NFTNL_EXPR_REJECT_TYPE, with_reset ? NFT_REJECT_TCP_RST : NFT_REJECT_ICMPX_UNREACH},
        {NFTNL_EXPR_REJECT_CODE, .bytes = span_bytes(&code, sizeof code)});
}

void nft_end_with(struct nft_batch *batch, int verdict, const char *chain)
{
    ADD_EXPRESSION(batch, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT},
                   {NFTNL_EXPR_IMM_VERDICT, (uint32_t)verdict},
                   {chain ? NFTNL_EXPR_IMM_CHAIN : 0,
                    .bytes = span_bytes(chain, chain ? strlen(chain) + 1 : 0)});
    nft_end_rule(batch);
}

#include "supervisor/kernel/nft_rule.h"

#include <libnftnl/expr.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>

#include "supervisor/kernel/devices.h"

enum {
    /* Offsets in the headers. */
    IPV4_DESTINATION = 16,
    IPV6_DESTINATION = 24,
    DESTINATION_PORT = 2,
    TCP_FLAGS = 13,
};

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
    ADD_EXPRESSION(batch, "cmp", {.type = NFTNL_EXPR_CMP_SREG, .number = NFT_REG_1},
                   {.type = NFTNL_EXPR_CMP_OP, .number = operation},
                   {.type = NFTNL_EXPR_CMP_DATA, .bytes = span_bytes(value, size)});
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

static void keep_bits(struct nft_batch *batch, const void *bits, size_t size)
{
    ADD_EXPRESSION(batch, "bitwise", {.type = NFTNL_EXPR_BITWISE_SREG, .number = NFT_REG_1},
                   {.type = NFTNL_EXPR_BITWISE_DREG, .number = NFT_REG_1},
                   {.type = NFTNL_EXPR_BITWISE_LEN, .number = (uint32_t)size},
                   {.type = NFTNL_EXPR_BITWISE_MASK, .bytes = span_bytes(bits, size)},
                   {.type = NFTNL_EXPR_BITWISE_XOR, .bytes = span_bytes(&(uint32_t){0}, size)});
}

static void compare_bits(struct nft_batch *batch, const void *bits, size_t size,
                         enum bit_state state)
{
    keep_bits(batch, bits, size);
    compare(batch, state == BIT_SET ? NFT_CMP_NEQ : NFT_CMP_EQ, &(uint32_t){0}, size);
}

static void load_meta(struct nft_batch *batch, uint32_t key)
{
    ADD_EXPRESSION(batch, "meta", {.type = NFTNL_EXPR_META_KEY, .number = key},
                   {.type = NFTNL_EXPR_META_DREG, .number = NFT_REG_1});
}

static void match_meta(struct nft_batch *batch, uint32_t key, const void *value, size_t size)
{
    load_meta(batch, key);
    compare(batch, NFT_CMP_EQ, value, size);
}

static void load(struct nft_batch *batch, uint32_t base, uint32_t offset, uint32_t size,
                 uint32_t into)
{
    ADD_EXPRESSION(batch, "payload", {.type = NFTNL_EXPR_PAYLOAD_BASE, .number = base},
                   {.type = NFTNL_EXPR_PAYLOAD_OFFSET, .number = offset},
                   {.type = NFTNL_EXPR_PAYLOAD_LEN, .number = size},
                   {.type = NFTNL_EXPR_PAYLOAD_DREG, .number = into});
}

static void load_destination(struct nft_batch *batch, bool ipv4)
{
    match_meta(batch, NFT_META_NFPROTO, &(uint8_t){ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6}, 1);
    load(batch, NFT_PAYLOAD_NETWORK_HEADER, ipv4 ? IPV4_DESTINATION : IPV6_DESTINATION,
         nft_address_size(ipv4), NFT_REG_1);
}

static void load_value(struct nft_batch *batch, const void *value, size_t size)
{
    ADD_EXPRESSION(batch, "immediate", {.type = NFTNL_EXPR_IMM_DREG, .number = NFT_REG_1},
                   {.type = NFTNL_EXPR_IMM_DATA, .bytes = span_bytes(value, size)});
}

void nft_match_protocol(struct nft_batch *batch, uint8_t protocol)
{
    match_meta(batch, NFT_META_L4PROTO, &protocol, sizeof protocol);
}

void nft_match_mark(struct nft_batch *batch, uint32_t mark)
{
    match_meta(batch, NFT_META_MARK, &mark, sizeof mark);
}

void nft_match_other_mark(struct nft_batch *batch, uint32_t mark)
{
    load_meta(batch, NFT_META_MARK);
    compare(batch, NFT_CMP_NEQ, &mark, sizeof mark);
}

void nft_match_loopback(struct nft_batch *batch, uint32_t key)
{
    match_meta(batch, key, &(uint32_t){LOOPBACK_INDEX}, sizeof(uint32_t));
}

/* Only a socket with a descriptor has a user, and no user has this number. */
void nft_match_from_program(struct nft_batch *batch)
{
    load_meta(batch, NFT_META_SKUID);
    compare(batch, NFT_CMP_NEQ, &(uint32_t){UINT32_MAX}, sizeof(uint32_t));
}

/* A flag is raised while its set holds 0. `nft list` can print this, but not a constant key. */
static void load_flag_key(struct nft_batch *batch)
{
    load_meta(batch, NFT_META_MARK);
    keep_bits(batch, &(uint32_t){0}, sizeof(uint32_t));
}

void nft_match_flag(struct nft_batch *batch, const char *name)
{
    load_flag_key(batch);
    ADD_EXPRESSION(batch, "lookup", {.type = NFTNL_EXPR_LOOKUP_SREG, .number = NFT_REG_1},
                   {.type = NFTNL_EXPR_LOOKUP_SET, .bytes = span_bytes(name, strlen(name) + 1)});
}

void nft_raise_flag(struct nft_batch *batch, const char *name, uint64_t ms)
{
    load_flag_key(batch);
    ADD_EXPRESSION(
        batch, "dynset", {.type = NFTNL_EXPR_DYNSET_SREG_KEY, .number = NFT_REG_1},
        {.type = NFTNL_EXPR_DYNSET_OP, .number = NFT_DYNSET_OP_UPDATE},
        {.type = NFTNL_EXPR_DYNSET_TIMEOUT, .bytes = span_bytes(&ms, sizeof ms)},
        {.type = NFTNL_EXPR_DYNSET_SET_NAME, .bytes = span_bytes(name, strlen(name) + 1)});
}

void nft_match_destination(struct nft_batch *batch, struct prefix prefix)
{
    bool ipv4 = address_is_ipv4(prefix.address);
    size_t skipped = ipv4 ? IPV4_OFFSET : 0;
    struct address first = prefix_first(prefix);
    struct address last = prefix_last(prefix);

    load_destination(batch, ipv4);
    compare_range(batch, first.bytes + skipped, last.bytes + skipped, nft_address_size(ipv4));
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
         NFT_REG32_00 + nft_address_size(ipv4) / NFT_REG32_SIZE);
    ADD_EXPRESSION(batch, "lookup", {.type = NFTNL_EXPR_LOOKUP_SREG, .number = NFT_REG_1},
                   {.type = NFTNL_EXPR_LOOKUP_SET, .bytes = span_bytes(name, strlen(name) + 1)});
}

void nft_match_mark_bits(struct nft_batch *batch, uint32_t bits)
{
    load_meta(batch, NFT_META_MARK);
    compare_bits(batch, &bits, sizeof bits, BIT_SET);
}

void nft_match_tcp_flag(struct nft_batch *batch, uint8_t flag, enum bit_state state)
{
    nft_match_protocol(batch, IPPROTO_TCP);
    load(batch, NFT_PAYLOAD_TRANSPORT_HEADER, TCP_FLAGS, sizeof flag, NFT_REG_1);
    compare_bits(batch, &flag, sizeof flag, state);
}

static void compare_with_local(struct nft_batch *batch, uint32_t operation,
                               enum packet_address which)
{
    ADD_EXPRESSION(batch, "fib", {.type = NFTNL_EXPR_FIB_DREG, .number = NFT_REG_1},
                   {.type = NFTNL_EXPR_FIB_RESULT, .number = NFT_FIB_RESULT_ADDRTYPE},
                   {.type = NFTNL_EXPR_FIB_FLAGS,
                    .number = which == PACKET_SOURCE ? NFTA_FIB_F_SADDR : NFTA_FIB_F_DADDR});
    compare(batch, operation, &(uint32_t){RTN_LOCAL}, sizeof(uint32_t));
}

void nft_match_local(struct nft_batch *batch, enum packet_address which)
{
    compare_with_local(batch, NFT_CMP_EQ, which);
}

void nft_match_foreign_source(struct nft_batch *batch)
{
    compare_with_local(batch, NFT_CMP_NEQ, PACKET_SOURCE);
}

static void load_tracked(struct nft_batch *batch, uint32_t key)
{
    ADD_EXPRESSION(batch, "ct", {.type = NFTNL_EXPR_CT_KEY, .number = key},
                   {.type = NFTNL_EXPR_CT_DREG, .number = NFT_REG_1});
}

void nft_match_reply(struct nft_batch *batch, bool is_reply)
{
    load_tracked(batch, NFT_CT_DIRECTION);
    compare(batch, NFT_CMP_EQ, &(uint8_t){is_reply ? IP_CT_DIR_REPLY : IP_CT_DIR_ORIGINAL}, 1);
}

void nft_match_tracked(struct nft_batch *batch, uint32_t key, uint32_t bits)
{
    load_tracked(batch, key);
    compare_bits(batch, &bits, sizeof bits, BIT_SET);
}

/* A flow is confirmed once its first packet has passed every filter. */
void nft_match_first_of_flow(struct nft_batch *batch)
{
    load_tracked(batch, NFT_CT_STATUS);
    compare_bits(batch, &(uint32_t){IPS_CONFIRMED}, sizeof(uint32_t), BIT_CLEAR);
}

void nft_match_within_count(struct nft_batch *batch, uint32_t packets_per_second)
{
    ADD_EXPRESSION(
        batch, "limit",
        {.type = NFTNL_EXPR_LIMIT_RATE,
         .bytes = span_bytes(&(uint64_t){packets_per_second}, sizeof(uint64_t))},
        {.type = NFTNL_EXPR_LIMIT_UNIT, .bytes = span_bytes(&(uint64_t){1}, sizeof(uint64_t))},
        {.type = NFTNL_EXPR_LIMIT_BURST, .number = packets_per_second},
        {.type = NFTNL_EXPR_LIMIT_TYPE, .number = NFT_LIMIT_PKTS});
}

void nft_match_over_rate(struct nft_batch *batch, uint64_t bytes_per_second)
{
    ADD_EXPRESSION(
        batch, "limit",
        {.type = NFTNL_EXPR_LIMIT_RATE, .bytes = span_bytes(&bytes_per_second, sizeof(uint64_t))},
        {.type = NFTNL_EXPR_LIMIT_UNIT, .bytes = span_bytes(&(uint64_t){1}, sizeof(uint64_t))},
        {.type = NFTNL_EXPR_LIMIT_TYPE, .number = NFT_LIMIT_PKT_BYTES},
        {.type = NFTNL_EXPR_LIMIT_FLAGS, .number = NFT_LIMIT_F_INV});
}

void nft_tproxy(struct nft_batch *batch, uint16_t port)
{
    load_value(batch, &(uint16_t){htons(port)}, sizeof port);
    ADD_EXPRESSION(batch, "tproxy", {.type = NFTNL_EXPR_TPROXY_FAMILY, .number = NFPROTO_UNSPEC},
                   {.type = NFTNL_EXPR_TPROXY_REG_PORT, .number = NFT_REG_1});
}

void nft_redirect(struct nft_batch *batch, uint16_t port)
{
    load_value(batch, &(uint16_t){htons(port)}, sizeof port);
    ADD_EXPRESSION(batch, "redir", {.type = NFTNL_EXPR_REDIR_REG_PROTO_MIN, .number = NFT_REG_1});
}

void nft_set_mark(struct nft_batch *batch, uint32_t mark)
{
    load_value(batch, &mark, sizeof mark);
    ADD_EXPRESSION(batch, "meta", {.type = NFTNL_EXPR_META_KEY, .number = NFT_META_MARK},
                   {.type = NFTNL_EXPR_META_SREG, .number = NFT_REG_1});
}

void nft_log(struct nft_batch *batch, uint16_t group)
{
    ADD_EXPRESSION(batch, "log",
                   {.type = NFTNL_EXPR_LOG_GROUP, .bytes = span_bytes(&group, sizeof group)});
}

void nft_reject(struct nft_batch *batch, enum rejection how)
{
    uint8_t code = how == REJECT_WITH_RESET ? 0 : NFT_REJECT_ICMPX_ADMIN_PROHIBITED;

    ADD_EXPRESSION(
        batch, "reject",
        {.type = NFTNL_EXPR_REJECT_TYPE,
         .number = how == REJECT_WITH_RESET ? NFT_REJECT_TCP_RST : NFT_REJECT_ICMPX_UNREACH},
        {.type = NFTNL_EXPR_REJECT_CODE, .bytes = span_bytes(&code, sizeof code)});
}

void nft_end_with(struct nft_batch *batch, int verdict, const char *chain)
{
    ADD_EXPRESSION(batch, "immediate", {.type = NFTNL_EXPR_IMM_DREG, .number = NFT_REG_VERDICT},
                   {.type = NFTNL_EXPR_IMM_VERDICT, .number = (uint32_t)verdict},
                   {.type = chain ? NFTNL_EXPR_IMM_CHAIN : 0,
                    .bytes = span_bytes(chain, chain ? strlen(chain) + 1 : 0)});
    nft_end_rule(batch);
}

/* Parses DNS queries and encodes their replies. */
#include "dns/query.h"

#include <stdio.h>

#include "base/cursor.h"

enum {
    FLAG_REPLY = 0x8000,
    FLAGS_OPCODE = 0x7800,
    FLAG_TRUNCATED = 0x0200,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    POINTER_TO_QUESTION = 0xc00c,
    HEADER_SIZE = 12,
    ANSWER_HEAD_SIZE = 10, /* an answer's fields before its data length */
    ANSWER_TTL_S = 60,
    TYPE_OPT = 41,
    OPTION_EXTENDED_ERROR = 15, /* RFC 8914 */
    EXTENDED_ERROR_BLOCKED = 15,
};

/* A compressed name is an error here, because nothing before the question could be pointed to. */
static void read_name(struct cursor *in, struct dns_query *query)
{
    bool is_host_name = true;
    size_t len = 0;

    for (struct span label; (label = cursor_prefixed(in, 1)).len;) {
        if (label.len > LABEL_MAX_LEN || len + label.len > NAME_MAX_LEN) {
            cursor_fail(in);
            return;
        }
        for (size_t i = 0; i < label.len; i++) {
            is_host_name &= label.data[i] != '.' && label.data[i] != '\0';
            query->spelling[len++] = label.data[i] ? label.data[i] : '?';
        }
        query->spelling[len++] = '.';
    }
    query->spelling[len ? len - 1 : 0] = len ? '\0' : '.';
    if (!is_host_name || result_failed(name_canonical(span_of(query->spelling), query->name)))
        query->name[0] = '\0';
}

bool query_parse(struct span bytes, struct dns_query *query)
{
    struct cursor in = cursor_over(bytes);

    *query = (struct dns_query){.id = cursor_u16(&in)};
    query->flags = cursor_u16(&in);

    uint16_t question_count = cursor_u16(&in);

    uint32_t other_count = cursor_u32(&in); /* answers and authorities */
    uint16_t additional_count = cursor_u16(&in);

    if (in.failed || query->flags & FLAG_REPLY)
        return false;

    struct span question = in.rest;

    read_name(&in, query);
    query->type = cursor_u16(&in);
    query->class = cursor_u16(&in);
    if (in.failed || question_count != 1) {
        query->fault = RCODE_MALFORMED;
        return true;
    }
    query->question_len = question.len - in.rest.len;
    memcpy(query->question, question.data, query->question_len);
    query->has_edns = !other_count && additional_count && cursor_prefixed(&in, 1).len == 0 &&
                      cursor_u16(&in) == TYPE_OPT;
    query->fault = query->flags & FLAGS_OPCODE ? RCODE_NOT_IMPLEMENTED : RCODE_OK;
    return true;
}

static size_t count_records(struct span records)
{
    size_t count = 0;

    for (struct cursor in = cursor_over(records); in.rest.len; count++)
        cursor_prefixed(&in, 2);
    return count;
}

/* An OPT record (RFC 6891) whose extended error says that the name may well exist. */
static void add_refusal(struct buffer *out)
{
    struct span text =
        SPAN("keyweir denied this lookup. This is the sandbox's network policy, not a "
             "fault; only its owner can change it.");

    buffer_add_number(out, 0, 1);
    buffer_add_number(out, TYPE_OPT, 2);
    buffer_add_number(out, DNS_DATAGRAM_MAX, 2);
    buffer_add_number(out, 0, 4);
    buffer_add_number(out, 3 * sizeof(uint16_t) + text.len, 2);
    buffer_add_number(out, OPTION_EXTENDED_ERROR, 2);
    buffer_add_number(out, sizeof(uint16_t) + text.len, 2);
    buffer_add_number(out, EXTENDED_ERROR_BLOCKED, 2);
    buffer_add(out, text);
}

void query_reply(const struct dns_query *query, enum rcode rcode, struct span records,
                 size_t size_max, struct buffer *out)
{
    size_t count = count_records(records);
    bool explains = query->is_denied && query->has_edns && count == 0;
    bool fits =
        HEADER_SIZE + query->question_len + count * ANSWER_HEAD_SIZE + records.len <= size_max;

    buffer_add_number(out, query->id, 2);
    buffer_add_number(out,
                      FLAG_REPLY | (query->flags & (FLAGS_OPCODE | FLAG_RECURSION_DESIRED)) |
                          (fits ? 0 : FLAG_TRUNCATED) | FLAG_RECURSION_AVAILABLE | rcode,
                      2);
    buffer_add_number(out, query->question_len != 0, 2);
    buffer_add_number(out, fits ? count : 0, 2);
    buffer_add_number(out, 0, 2);
    buffer_add_number(out, explains, 2);
    buffer_add(out, span_bytes(query->question, query->question_len));
    if (explains)
        add_refusal(out);
    for (struct cursor in = cursor_over(records); fits && in.rest.len;) {
        buffer_add_number(out, POINTER_TO_QUESTION, 2);
        buffer_add_number(out, query->type, 2);
        buffer_add_number(out, DNS_CLASS_IN, 2);
        buffer_add_number(out, ANSWER_TTL_S, 4);
        buffer_add_prefixed(out, cursor_prefixed(&in, 2), 2);
    }
}

struct dns_type_text query_type_text(const struct dns_query *query)
{
    static const char *const names[] = {
        [1] = "A",      [2] = "NS",     [5] = "CNAME", [6] = "SOA",   [10] = "NULL",  [12] = "PTR",
        [15] = "MX",    [16] = "TXT",   [28] = "AAAA", [33] = "SRV",  [35] = "NAPTR", [64] = "SVCB",
        [65] = "HTTPS", [252] = "AXFR", [255] = "ANY", [257] = "CAA",
    };
    const char *name = query->type < COUNT_OF(names) ? names[query->type] : NULL;
    struct dns_type_text type;
    int len = query->class == DNS_CLASS_IN ? 0 : sprintf(type.text, "CLASS%u ", query->class);

    if (name)
        span_to_string(span_of(name), type.text + len, sizeof type.text - len);
    else
        snprintf(type.text + len, sizeof type.text - len, "TYPE%u", query->type);
    return type;
}

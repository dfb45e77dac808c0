/* A DNS query and its reply, on the wire (RFC 1035, section 4). */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "base/name.h"
#include "policy/lookups.h"

enum {
    DNS_CLASS_IN = 1,
    DNS_QUERY_MAX = 4096,
    DNS_DATAGRAM_MAX = 512,
};

enum rcode {
    RCODE_OK = 0,
    RCODE_MALFORMED = 1,
    RCODE_SERVER_FAILED = 2,
    RCODE_NO_SUCH_NAME = 3,
    RCODE_NOT_IMPLEMENTED = 4,
};

struct dns_query {
    uint16_t id;
    uint16_t flags;
    uint16_t type;
    uint16_t class;
    char name[NAME_SIZE];         /* canonical; empty if the question is not about a host name */
    char spelling[NAME_SIZE + 2]; /* as it was asked, for the log */
    char question[NAME_SIZE + 6]; /* raw, so that the reply repeats its letter case */
    size_t question_len;
    enum rcode fault; /* RCODE_OK for an ordinary query */
    bool has_edns;
    bool is_denied; /* by policy; set it before the reply, which then says so if it can */
};

/* Returns false if the bytes need no reply, not even an error. */
bool query_parse(struct span bytes, struct dns_query *query);

/* `records` has the data of each answer, each after a two-byte length. If the answers do not fit in
 * `size_max`, the reply has none, and tells the client to ask again over TCP. */
void query_reply(const struct dns_query *query, enum rcode rcode, struct span records,
                 size_t size_max, struct buffer *out);

struct dns_type_text {
    char text[sizeof "CLASS65535 TYPE65535"];
};
struct dns_type_text query_type_text(const struct dns_query *query);

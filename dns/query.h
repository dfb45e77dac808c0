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

struct query {
    uint16_t id;
    uint16_t flags;
    uint16_t type;
    uint16_t class;
    char name[NAME_SIZE];         /* canonical; empty if what was asked is no host name */
    char spelling[NAME_SIZE + 2]; /* as it was asked, for the log */
    char question[NAME_SIZE + 6]; /* its bytes, to echo in their own letter case */
    size_t question_len;
    enum rcode fault; /* RCODE_OK for an ordinary query */
};

/* False if it does not even call for a reply. */
bool query_parse(struct span bytes, struct query *query);

/* `records` has the data of each answer, after its length in two bytes. If they do not fit in
 * `size_max`, the reply has none and tells the client to ask over TCP. */
void query_reply(const struct query *query, enum rcode rcode, struct span records, size_t size_max,
                 struct buffer *out);

struct type_text {
    char text[sizeof "CLASS65535 TYPE65535"];
};
struct type_text query_type_text(const struct query *query);

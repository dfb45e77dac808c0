/* One address type. IPv4 is held as mapped IPv6, so a rule cannot miss the other spelling. */
#pragma once

#include <netinet/in.h>

#include "base/span.h"

enum {
    IPV4_OFFSET = 12,
    IPV4_MAPPED_BITS = 96,
    ADDRESS_BITS = 128,
    PORT_DNS = 53,
};

struct address {
    uint8_t bytes[16];
};

/* `bits` counts all 128, so 10.0.0.0/8 has 104. */
struct prefix {
    struct address address;
    uint8_t bits;
};

struct endpoint {
    struct address address;
    uint16_t port;
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Returned by value, so that `address_text(a).text` can be an argument. */
struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

/* Four bytes in network order. */
struct address address_from_ipv4(const void *bytes);
/* Dotted decimal or IPv6 text, without brackets. */
bool address_parse(struct span text, struct address *address);
bool address_is_ipv4(struct address address);
/* All zeros, which stands for "none". */
bool address_is_unset(struct address address);
bool address_equal(struct address a, struct address b);
/* Adds to the last 32 bits. */
struct address address_plus(struct address address, uint32_t offset);
struct address_text address_text(struct address address);

/* An address, with or without "/bits". Bits beyond the prefix are kept as written. */
bool prefix_parse(struct span text, struct prefix *prefix);
struct address prefix_first(struct prefix prefix);
struct address prefix_last(struct prefix prefix);
bool prefix_contains(struct prefix prefix, struct address address);
/* All of `inner` lies in `outer`. */
bool prefix_covers(struct prefix outer, struct prefix inner);
struct address_text prefix_text(struct prefix prefix);

/* False for a family other than IPv4 and IPv6. */
bool endpoint_from_socket(const struct sockaddr *socket_address, struct endpoint *endpoint);
/* In the address's own family. Returns the length. */
socklen_t endpoint_to_socket(struct endpoint endpoint, union socket_address *socket_address);
struct address_text endpoint_text(struct endpoint endpoint);

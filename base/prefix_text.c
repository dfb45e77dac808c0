/* Reads and writes prefixes in CIDR notation. */
#include <stdio.h>

#include "base/address.h"

bool prefix_parse(struct span text, struct prefix *prefix)
{
    bool has_bits = span_find(text, SPAN("/"));
    struct span address = span_split(&text, '/');
    unsigned implied = span_find(address, SPAN(":")) ? 0 : IPV4_MAPPED_BITS;
    uint64_t bits = ADDRESS_BITS - implied;

    if (!address_parse(address, &prefix->address) ||
        (has_bits && !span_to_number(text, ADDRESS_BITS - implied, &bits)))
        return false;
    prefix->bits = (uint8_t)(implied + bits);
    return true;
}

struct address_text prefix_text(struct prefix prefix)
{
    struct address_text out = address_text(prefix.address);
    size_t len = strlen(out.text);
    int implied =
        address_is_ipv4(prefix.address) && prefix.bits >= IPV4_MAPPED_BITS ? IPV4_MAPPED_BITS : 0;

    snprintf(out.text + len, sizeof out.text - len, "/%d", prefix.bits - implied);
    return out;
}

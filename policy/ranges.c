/* The table of special-purpose address ranges. */
#include "policy/ranges.h"

#include "base/result.h"

#define V4(a, b, c, d, length)                                                                \
    {                                                                                         \
        .address.bytes = {[10] = 0xff, 0xff, a, b, c, d}, .bits = IPV4_MAPPED_BITS + (length) \
    }
#define V6(length, ...)                                  \
    {                                                    \
        .address.bytes = {__VA_ARGS__}, .bits = (length) \
    }

static const struct special_range {
    struct prefix prefix;
    enum reach reach;
} special_ranges[] = {
    {.prefix = V4(0, 0, 0, 0, 0), .reach = REACH_PUBLIC},
    {.prefix = V4(0, 0, 0, 0, 8), .reach = REACH_NOWHERE},
    {.prefix = V4(10, 0, 0, 0, 8), .reach = REACH_PRIVATE},
    {.prefix = V4(100, 64, 0, 0, 10), .reach = REACH_PRIVATE},
    {.prefix = V4(100, 100, 100, 200, 32), .reach = REACH_METADATA}, /* Alibaba */
    {.prefix = V4(127, 0, 0, 0, 8), .reach = REACH_LOOPBACK},
    {.prefix = V4(168, 63, 129, 16, 32), .reach = REACH_METADATA}, /* Azure */
    {.prefix = V4(169, 254, 0, 0, 16), .reach = REACH_METADATA},
    {.prefix = V4(172, 16, 0, 0, 12), .reach = REACH_PRIVATE},
    {.prefix = V4(192, 0, 0, 0, 24), .reach = REACH_PRIVATE},
    {.prefix = V4(192, 0, 0, 192, 32), .reach = REACH_METADATA}, /* Oracle */
    {.prefix = V4(192, 0, 2, 0, 24), .reach = REACH_PRIVATE},
    {.prefix = V4(192, 88, 99, 0, 24), .reach = REACH_PRIVATE},
    {.prefix = V4(192, 168, 0, 0, 16), .reach = REACH_PRIVATE},
    {.prefix = V4(198, 18, 0, 0, 15), .reach = REACH_PRIVATE},
    {.prefix = V4(198, 51, 100, 0, 24), .reach = REACH_PRIVATE},
    {.prefix = V4(203, 0, 113, 0, 24), .reach = REACH_PRIVATE},
    {.prefix = V4(224, 0, 0, 0, 4), .reach = REACH_NOWHERE},
    {.prefix = V4(240, 0, 0, 0, 4),
     .reach = REACH_PRIVATE}, /* some clouds number their networks from it */
    {.prefix = V4(255, 255, 255, 255, 32), .reach = REACH_NOWHERE},
    /* Of IPv6, only 2000::/3 is given out as global unicast. */
    {.prefix = V6(1, 0x00), .reach = REACH_PRIVATE},
    {.prefix = V6(1, 0x80), .reach = REACH_PRIVATE},
    {.prefix = V6(96, 0),
     .reach = REACH_NOWHERE}, /* unspecified, and the withdrawn IPv4-compatible form */
    {.prefix = V6(128, [15] = 1), .reach = REACH_LOOPBACK},
    {.prefix = V6(96, [8] = 0xff, 0xff),
     .reach = REACH_NOWHERE}, /* the withdrawn IPv4-translated form */
    {.prefix = V6(48, 0, 0x64, 0xff, 0x9b, 0, 1),
     .reach = REACH_NOWHERE}, /* local NAT64 hides what it wraps */
    {.prefix = V6(3, 0x20), .reach = REACH_PUBLIC},
    {.prefix = V6(23, 0x20, 0x01), .reach = REACH_PRIVATE},
    {.prefix = V6(32, 0x20, 0x01), .reach = REACH_NOWHERE}, /* Teredo */
    {.prefix = V6(32, 0x20, 0x01, 0x0d, 0xb8), .reach = REACH_PRIVATE},
    {.prefix = V6(20, 0x3f, 0xff), .reach = REACH_PRIVATE},
    {.prefix = V6(64, 0xfd, 0x00, 0x0e, 0xc2), .reach = REACH_METADATA}, /* AWS */
    {.prefix = V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54),
     .reach = REACH_METADATA}, /* Google */
    {.prefix = V6(128, 0xfd, 0x00, 0x00, 0xc1, [12] = 0xa9, 0xfe, 0xa9, 0xfe),
     .reach = REACH_METADATA}, /* Oracle */
    {.prefix = V6(10, 0xfe, 0x80), .reach = REACH_METADATA},
    {.prefix = V6(8, 0xff), .reach = REACH_NOWHERE},
};

static const struct prefix nat64 = V6(96, 0, 0x64, 0xff, 0x9b);
static const struct prefix six_to_four = V6(16, 0x20, 0x02);

struct address address_unwrapped(struct address address)
{
    if (prefix_contains(nat64, address))
        return address_from_ipv4(address.bytes + IPV4_OFFSET);
    if (prefix_contains(six_to_four, address))
        return address_from_ipv4(address.bytes + 2);
    return address;
}

enum reach prefix_reach(struct prefix prefix)
{
    const struct special_range *narrowest = NULL;

    if (prefix.bits == ADDRESS_BITS)
        prefix.address = address_unwrapped(prefix.address);
    for (const struct special_range *special = special_ranges;
         special < special_ranges + COUNT_OF(special_ranges); special++)
        if (prefix_covers(special->prefix, prefix) &&
            (!narrowest || special->prefix.bits > narrowest->prefix.bits))
            narrowest = special;
    /* A wide IPv6 range that takes in public space is not wholly private. */
    if (!narrowest || (prefix.bits <= 3 && prefix_contains(prefix, six_to_four.address)))
        return REACH_PUBLIC;
    return narrowest->reach;
}

#include "policy/ranges.h"

#include "base/result.h"

#define V4(a, b, c, d, bits)                                         \
    {                                                                \
        {{[10] = 0xff, 0xff, a, b, c, d}}, IPV4_MAPPED_BITS + (bits) \
    }
#define V6(bits, ...)         \
    {                         \
        {{__VA_ARGS__}}, bits \
    }

static const struct special {
    struct prefix prefix;
    enum reach reach;
} specials[] = {
    {V4(0, 0, 0, 0, 0), REACH_PUBLIC},
    {V4(0, 0, 0, 0, 8), REACH_NOWHERE},
    {V4(10, 0, 0, 0, 8), REACH_PRIVATE},
    {V4(100, 64, 0, 0, 10), REACH_PRIVATE},
    {V4(100, 100, 100, 200, 32), REACH_METADATA}, /* Alibaba */
    {V4(127, 0, 0, 0, 8), REACH_LOOPBACK},
    {V4(168, 63, 129, 16, 32), REACH_METADATA}, /* Azure */
    {V4(169, 254, 0, 0, 16), REACH_METADATA},
    {V4(172, 16, 0, 0, 12), REACH_PRIVATE},
    {V4(192, 0, 0, 0, 24), REACH_PRIVATE},
    {V4(192, 0, 0, 192, 32), REACH_METADATA}, /* Oracle */
    {V4(192, 0, 2, 0, 24), REACH_PRIVATE},
    {V4(192, 88, 99, 0, 24), REACH_PRIVATE},
    {V4(192, 168, 0, 0, 16), REACH_PRIVATE},
    {V4(198, 18, 0, 0, 15), REACH_PRIVATE},
    {V4(198, 51, 100, 0, 24), REACH_PRIVATE},
    {V4(203, 0, 113, 0, 24), REACH_PRIVATE},
    {V4(224, 0, 0, 0, 4), REACH_NOWHERE},
    {V4(240, 0, 0, 0, 4), REACH_PRIVATE}, /* some clouds number their networks from it */
    {V4(255, 255, 255, 255, 32), REACH_NOWHERE},
    /* Of IPv6, only 2000::/3 is given out as global unicast. */
    {V6(1, 0x00), REACH_PRIVATE},
    {V6(1, 0x80), REACH_PRIVATE},
    {V6(96, 0), REACH_NOWHERE}, /* unspecified, and the withdrawn IPv4-compatible form */
    {V6(128, [15] = 1), REACH_LOOPBACK},
    {V6(96, [8] = 0xff, 0xff), REACH_NOWHERE},          /* the withdrawn IPv4-translated form */
    {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), REACH_NOWHERE}, /* local NAT64 hides what it wraps */
    {V6(3, 0x20), REACH_PUBLIC},
    {V6(23, 0x20, 0x01), REACH_PRIVATE},
    {V6(32, 0x20, 0x01), REACH_NOWHERE}, /* Teredo */
    {V6(32, 0x20, 0x01, 0x0d, 0xb8), REACH_PRIVATE},
    {V6(20, 0x3f, 0xff), REACH_PRIVATE},
    {V6(64, 0xfd, 0x00, 0x0e, 0xc2), REACH_METADATA},                                 /* AWS */
    {V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54), REACH_METADATA},             /* Google */
    {V6(128, 0xfd, 0x00, 0x00, 0xc1, [12] = 0xa9, 0xfe, 0xa9, 0xfe), REACH_METADATA}, /* Oracle */
    {V6(10, 0xfe, 0x80), REACH_METADATA},
    {V6(8, 0xff), REACH_NOWHERE},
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
    const struct special *narrowest = NULL;

    if (prefix.bits == ADDRESS_BITS)
        prefix.address = address_unwrapped(prefix.address);
    for (const struct special *special = specials; special < specials + COUNT_OF(specials);
         special++)
        if (prefix_covers(special->prefix, prefix) &&
            (!narrowest || special->prefix.bits > narrowest->prefix.bits))
            narrowest = special;
    /* A wide IPv6 range that takes in public space is not wholly private. */
    if (!narrowest || (prefix.bits <= 3 && prefix_contains(prefix, six_to_four.address)))
        return REACH_PUBLIC;
    return narrowest->reach;
}

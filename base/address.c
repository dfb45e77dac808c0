/* Parses, compares and prints addresses and endpoints, and compares prefixes. */
#include "base/address.h"

#include <arpa/inet.h>
#include <endian.h>
#include <stdio.h>

#include "base/text.h"

static const struct prefix mapped_ipv4 = {.address = {.bytes = {[10] = 0xff, 0xff}},
                                          .bits = IPV4_MAPPED_BITS};

struct address address_from_ipv4(const void *bytes)
{
    struct address address = mapped_ipv4.address;

    memcpy(address.bytes + IPV4_OFFSET, bytes, sizeof(struct in_addr));
    return address;
}

bool address_parse(struct span text, struct address *address)
{
    char string[INET6_ADDRSTRLEN];
    struct in_addr ipv4;

    if (!span_to_string(text, string, sizeof string))
        return false;
    if (inet_pton(AF_INET, string, &ipv4) != 1)
        return inet_pton(AF_INET6, string, address->bytes) == 1;
    *address = address_from_ipv4(&ipv4);
    return true;
}

bool address_is_ipv4(struct address address)
{
    return memcmp(address.bytes, mapped_ipv4.address.bytes, IPV4_OFFSET) == 0;
}

bool address_is_unset(struct address address)
{
    return address_equal(address, (struct address){0});
}

bool address_equal(struct address a, struct address b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

struct address address_plus(struct address address, uint32_t offset)
{
    uint32_t low;

    memcpy(&low, address.bytes + IPV4_OFFSET, sizeof low);
    low = htonl(ntohl(low) + offset);
    memcpy(address.bytes + IPV4_OFFSET, &low, sizeof low);
    return address;
}

struct address_text address_text(struct address address)
{
    struct address_text out;
    char *end = out.text;

    if (!address_is_ipv4(address)) {
        inet_ntop(AF_INET6, address.bytes, out.text, sizeof out.text);
        return out;
    }
    /* Nearly every record has an IPv4 address, and inet_ntop() is slow because it uses sprintf().
     */
    for (size_t i = IPV4_OFFSET; i < sizeof address.bytes; i++)
        end = stpcpy(stpcpy(end, i > IPV4_OFFSET ? "." : ""), number_text(address.bytes[i]).text);
    return out;
}

/* The bits of byte `index` that lie beyond the prefix. */
static uint8_t host_mask(struct prefix prefix, size_t index)
{
    if (prefix.bits <= 8 * index)
        return 0xff;
    return prefix.bits >= 8 * (index + 1) ? 0 : 0xff >> (prefix.bits - 8 * index);
}

struct address prefix_first(struct prefix prefix)
{
    for (size_t i = 0; i < sizeof prefix.address.bytes; i++)
        prefix.address.bytes[i] &= (uint8_t)~host_mask(prefix, i);
    return prefix.address;
}

struct address prefix_last(struct prefix prefix)
{
    for (size_t i = 0; i < sizeof prefix.address.bytes; i++)
        prefix.address.bytes[i] |= host_mask(prefix, i);
    return prefix.address;
}

bool prefix_contains(struct prefix prefix, struct address address)
{
    uint64_t ours[2];
    uint64_t theirs[2];

    memcpy(ours, prefix.address.bytes, sizeof ours);
    memcpy(theirs, address.bytes, sizeof theirs);

    uint64_t high = be64toh(ours[0] ^ theirs[0]);
    uint64_t low = be64toh(ours[1] ^ theirs[1]);
    int common_bits = high ? __builtin_clzll(high) : low ? 64 + __builtin_clzll(low) : UINT8_MAX;

    return common_bits >= prefix.bits;
}

bool prefix_covers(struct prefix outer, struct prefix inner)
{
    return outer.bits <= inner.bits && prefix_contains(outer, inner.address);
}

bool endpoint_from_socket(const struct sockaddr *socket_address, struct endpoint *endpoint)
{
    union socket_address given;

    if (socket_address->sa_family == AF_INET) {
        memcpy(&given.v4, socket_address, sizeof given.v4);
        endpoint->address = address_from_ipv4(&given.v4.sin_addr);
        endpoint->port = ntohs(given.v4.sin_port);
        return true;
    }
    if (socket_address->sa_family != AF_INET6)
        return false;
    memcpy(&given.v6, socket_address, sizeof given.v6);
    memcpy(endpoint->address.bytes, &given.v6.sin6_addr, sizeof endpoint->address.bytes);
    endpoint->port = ntohs(given.v6.sin6_port);
    return true;
}

socklen_t endpoint_to_socket(struct endpoint endpoint, union socket_address *socket_address)
{
    memset(socket_address, 0, sizeof *socket_address);
    if (address_is_ipv4(endpoint.address)) {
        struct sockaddr_in *v4 = &socket_address->v4;

        v4->sin_family = AF_INET;
        v4->sin_port = htons(endpoint.port);
        memcpy(&v4->sin_addr, endpoint.address.bytes + IPV4_OFFSET, sizeof v4->sin_addr);
        return sizeof *v4;
    }

    struct sockaddr_in6 *v6 = &socket_address->v6;

    v6->sin6_family = AF_INET6;
    v6->sin6_port = htons(endpoint.port);
    memcpy(&v6->sin6_addr, endpoint.address.bytes, sizeof v6->sin6_addr);
    return sizeof *v6;
}

struct address_text endpoint_text(struct endpoint endpoint)
{
    bool brackets = !address_is_ipv4(endpoint.address);
    struct address_text out;

    snprintf(out.text, sizeof out.text, "%s%.*s%s:%u", brackets ? "[" : "", INET6_ADDRSTRLEN,
             address_text(endpoint.address).text, brackets ? "]" : "", endpoint.port);
    return out;
}

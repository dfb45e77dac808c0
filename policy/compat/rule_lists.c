/* Spells out the rules for whole classes of addresses and ports. */
#include "policy/compat/rule_lists.h"

#include <stdio.h>

#include "base/result.h"

#define ALL_PORTS "1-65535"

static const char *const private_ranges[] = {"10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12",
                                             "192.168.0.0/16", "fc00::/7"};

struct range_text {
    char text[sizeof(struct address_text) + 2];
};

static struct prefix range_of(const char *text)
{
    struct prefix range = {0};

    prefix_parse(span_of(text), &range);
    return range;
}

static struct range_text range_text(struct prefix range)
{
    struct range_text out;

    range.address = prefix_first(range);
    snprintf(out.text, sizeof out.text, address_is_ipv4(range.address) ? "%s" : "[%s]",
             range.bits == ADDRESS_BITS ? address_text(range.address).text
                                        : prefix_text(range).text);
    return out;
}

static bool lies_in(struct prefix inner, struct prefix outer)
{
    return address_is_ipv4(inner.address) == address_is_ipv4(outer.address) &&
           prefix_covers(outer, inner);
}

void allow_host(json_t *allow, const char *host, struct traffic traffic)
{
    const char *ports = traffic.ports ? traffic.ports : ALL_PORTS;

    if (traffic.tcp)
        json_array_append_new(allow, json_sprintf("%s:%s", host, ports));
    if (traffic.udp)
        json_array_append_new(allow, json_sprintf("udp://%s:%s", host, ports));
}

bool open_web_ports(json_t *allow)
{
    struct span all_ports = SPAN(":" ALL_PORTS);
    size_t index;
    json_t *rule;

    json_array_foreach (allow, index, rule) {
        struct span text = span_of(json_string_value(rule));

        if (!span_ends_with(text, all_ports) || span_starts_with(text, SPAN("udp://")))
            continue;
        if (json_array_set_new(allow, index,
                               json_pack("{s:s%, s:[sssss]}", "host", text.data,
                                         text.len - all_ports.len, "ports", "1-79", "80", "81-442",
                                         "443", "444-65535")) < 0)
            return false;
    }
    return true;
}

void allow_range(json_t *allow, struct prefix range, struct traffic traffic)
{
    allow_host(allow, range_text(range).text, traffic);
    for (size_t i = 0; i < COUNT_OF(private_ranges); i++) {
        struct prefix inner = range_of(private_ranges[i]);

        if (lies_in(inner, range) && inner.bits > range.bits)
            allow_host(allow, range_text(inner).text, traffic);
    }
}

void allow_public(json_t *allow, struct traffic traffic)
{
    allow_host(allow, "*", traffic);
    allow_host(allow, "0.0.0.0/0", traffic);
    allow_host(allow, "[::/0]", traffic);
}

void allow_private(json_t *allow, struct traffic traffic)
{
    for (size_t i = 0; i < COUNT_OF(private_ranges); i++)
        allow_range(allow, range_of(private_ranges[i]), traffic);
}

void block_host(json_t *block, const char *host, struct traffic traffic)
{
    if (traffic.tcp || traffic.udp)
        json_array_append_new(block, json_sprintf("%s%s%s%s",
                                                  !traffic.udp   ? "tcp://"
                                                  : !traffic.tcp ? "udp://"
                                                                 : "",
                                                  host, traffic.ports ? ":" : "",
                                                  traffic.ports ? traffic.ports : ""));
}

void block_range(json_t *block, struct prefix range, struct traffic traffic)
{
    block_host(block, range_text(range).text, traffic);
}

/* Halves the range until each part is wholly private or not at all. */
static void block_all_but_private(json_t *block, struct prefix range, struct traffic traffic)
{
    bool holds_private = false;

    for (size_t i = 0; i < COUNT_OF(private_ranges); i++) {
        if (lies_in(range, range_of(private_ranges[i])))
            return;
        holds_private |= lies_in(range_of(private_ranges[i]), range);
    }
    if (!holds_private) {
        block_range(block, range, traffic);
        return;
    }
    block_all_but_private(
        block, (struct prefix){.address = prefix_first(range), .bits = range.bits + 1}, traffic);
    block_all_but_private(
        block, (struct prefix){.address = prefix_last(range), .bits = range.bits + 1}, traffic);
}

void block_public(json_t *block, struct traffic traffic)
{
    block_all_but_private(block, range_of("0.0.0.0/0"), traffic);
    block_range(block, range_of("2000::/3"), traffic);
}

void block_private(json_t *block, struct traffic traffic)
{
    for (size_t i = 0; i < COUNT_OF(private_ranges); i++)
        block_range(block, range_of(private_ranges[i]), traffic);
}

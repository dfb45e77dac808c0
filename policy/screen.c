/* Decides whether a real address may be dialled. */
#include "policy/compiled.h"
#include "policy/ranges.h"

static bool covers_every_port(const struct rule *rule)
{
    return rule->services[0].protocol == PROTOCOL_NONE && rule->services[0].first_port == 1 &&
           rule->services[0].last_port == UINT16_MAX;
}

static const struct rule *blocker(const struct policy *policy,
                                  const struct destination *destination, struct address address)
{
    struct destination place = {.address = address};

    RULES_FOREACH (rule, &policy->block, &place) {
        /* Requests to a bare address are checked one by one. Under a name they would not be. */
        if (rule_is_about_requests(rule) && address_equal(destination->address, address))
            continue;
        if (destination->port == PORT_ANY
                ? covers_every_port(rule)
                : rule_service(rule, destination->port, destination->udp) != NULL)
            return rule;
    }
    return NULL;
}

static bool counts_as_public(const struct policy *policy, struct address address)
{
    for (size_t i = 0; i < policy->public_range_count; i++)
        if (prefix_contains(policy->public_ranges[i], address))
            return true;
    return false;
}

static bool may_be_private(const struct policy *policy, const struct destination *destination,
                           struct address address)
{
    struct destination place = {.address = address};
    bool by_name = destination->name[0];

    RULES_FOREACH (rule, &policy->allow, &place)
        if (prefix_reach(rule->prefix) == REACH_PRIVATE &&
            !(by_name && rule_is_about_requests(rule)) &&
            rule_service(rule, destination->port, destination->udp))
            return true;
    RULES_FOREACH (rule, &policy->allow, destination)
        if (by_name && rule->is_private && rule_service(rule, destination->port, destination->udp))
            return true;
    return false;
}

static const char *objection(const struct policy *policy, const struct destination *destination,
                             struct address address)
{
    if (prefix_contains(policy->stand_ins[0], address) ||
        prefix_contains(policy->stand_ins[1], address))
        return "the address is in the range of stand-in addresses";
    switch (address_reach(address)) {
    case REACH_PUBLIC:
        return NULL;
    case REACH_PRIVATE:
        if (counts_as_public(policy, address) || may_be_private(policy, destination, address))
            return NULL;
        return destination->name[0]
                   ? "the name leads to a private address, and its rule lacks 'private: true'"
                   : "the address is private, and no rule within private space allows it";
    case REACH_LOOPBACK:
        return strcmp(destination->name, HOST_INTERNAL) == 0
                   ? NULL
                   : "the address is the host's loopback, which only host.internal:PORT reaches";
    case REACH_METADATA:
        return "the address is link-local or a cloud's metadata service";
    case REACH_NOWHERE:
        break;
    }
    return "the address is multicast, broadcast or reserved";
}

/* Loopback is left to objection(), since host.internal may reach it. */
static bool is_own_address(struct address address, const struct address *own, size_t own_count)
{
    for (size_t i = 0; i < own_count; i++)
        if (address_equal(own[i], address))
            return address_reach(address) != REACH_LOOPBACK;
    return false;
}

struct decision policy_screen(const struct policy *policy, const struct destination *destination,
                              struct address address, const struct address *own, size_t own_count)
{
    struct address inner = address_unwrapped(address);
    const struct rule *rule = blocker(policy, destination, address);

    if (rule || (rule = blocker(policy, destination, inner)))
        return decision_deny(rule, "a block rule covers the address");

    const char *reason = objection(policy, destination, inner);

    if (reason)
        return decision_deny(NULL, reason);
    if (is_own_address(inner, own, own_count))
        return decision_deny(NULL, "the address is one of the host's own");
    return (struct decision){.verdict = VERDICT_ALLOW};
}

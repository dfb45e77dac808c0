/* Decides whether a real address may be dialled. */
#include "policy/compiled.h"
#include "policy/ranges.h"

static bool covers_every_port(const struct rule *rule)
{
    return rule->services[0].protocol == PROTOCOL_NONE && rule->services[0].first_port == 1 &&
           rule->services[0].last_port == UINT16_MAX;
}

static const struct rule *block_rule_for(const struct policy *policy,
                                         const struct destination *destination,
                                         struct address address)
{
    struct destination bare = {.address = address};

    RULES_FOREACH (rule, &policy->block, &bare) {
        /* The gate checks each request to a bare address against this rule. It would not check
         * requests to a name that leads there, so the rule then blocks the whole address. */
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
    struct destination bare = {.address = address};
    bool by_name = destination->name[0];

    RULES_FOREACH (rule, &policy->allow, &bare)
        if (prefix_reach(rule->prefix) == REACH_PRIVATE &&
            !(by_name && rule_is_about_requests(rule)) &&
            rule_service(rule, destination->port, destination->udp))
            return true;
    RULES_FOREACH (rule, &policy->allow, destination)
        if (by_name && rule->is_private && rule_service(rule, destination->port, destination->udp))
            return true;
    return false;
}

static enum reason_code refusal_reason(const struct policy *policy,
                                       const struct destination *destination,
                                       struct address address)
{
    if (prefix_contains(policy->stand_ins[0], address) ||
        prefix_contains(policy->stand_ins[1], address))
        return REASON_STAND_IN_ADDRESS;
    switch (address_reach(address)) {
    case REACH_PUBLIC:
        return REASON_NONE;
    case REACH_PRIVATE:
        if (counts_as_public(policy, address) || may_be_private(policy, destination, address))
            return REASON_NONE;
        return destination->name[0] ? REASON_PRIVATE_NAME : REASON_PRIVATE_ADDRESS;
    case REACH_LOOPBACK:
        return strcmp(destination->name, HOST_INTERNAL) == 0 ? REASON_NONE
                                                             : REASON_LOOPBACK_ADDRESS;
    case REACH_METADATA:
        return REASON_METADATA_ADDRESS;
    case REACH_NOWHERE:
        break;
    }
    return REASON_RESERVED_ADDRESS;
}

/* Loopback is left to refusal_reason(), since host.internal may reach it. */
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
    const struct rule *rule = block_rule_for(policy, destination, address);

    if (rule || (rule = block_rule_for(policy, destination, inner)))
        return decision_deny(rule, REASON_BLOCKED_ADDRESS);

    enum reason_code reason = refusal_reason(policy, destination, inner);

    if (reason)
        return decision_deny(NULL, reason);
    if (is_own_address(inner, own, own_count))
        return decision_deny(NULL, REASON_OWN_ADDRESS);
    return (struct decision){.verdict = VERDICT_ALLOW};
}

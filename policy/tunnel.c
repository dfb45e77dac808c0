/* Decisions that only the gate makes, on what it has seen inside a connection. */
#include "policy/tunnel.h"

#include "policy/model_hosts.h"
#include "policy/needs.h"

struct decision policy_decide_tunnel(const struct policy *policy,
                                     const struct destination *destination)
{
    struct connection_needs needs = {.protocol = usual_protocol(destination)};

    apply_allow_rules(policy, destination, &needs);
    RULES_FOREACH (rule, &policy->block, destination)
        if (rule_tcp_service(rule, destination->port))
            needs.request_rule = rule;
    apply_token_limits(policy, destination, &needs);
    if (needs.request_rule)
        return decision_deny(needs.request_rule, REASON_UPGRADE_HIDES_REQUESTS);
    if (needs.counts_tokens)
        return decision_deny(policy_token_rule(policy, destination, NULL),
                             REASON_UPGRADE_HIDES_TOKENS);
    return (struct decision){.verdict = VERDICT_ALLOW, .rule = needs.allowed_by};
}

const struct rule *policy_token_rule(const struct policy *policy,
                                     const struct destination *destination,
                                     const struct rule *allowed_by)
{
    if (allowed_by && allowed_by->limits.tokens)
        return allowed_by;
    RULES_FOREACH (rule, &policy->allow, destination)
        if (rule->limits.tokens && rule_tcp_service(rule, destination->port))
            return rule;
    return NULL;
}

struct decision policy_decide_claimed_name(const struct policy *policy, const char *name,
                                           uint16_t port)
{
    struct destination claimed = destination_named(name, port);
    const struct rule *rule = rules_find(&policy->block, &claimed);

    if (!rule && policy->limits.tokens && is_model_host(name))
        return decision_deny(NULL, REASON_TOKENS_NEED_NAME);
    return rule ? decision_deny(rule, REASON_BLOCKED_CLAIMED_NAME)
                : (struct decision){.verdict = VERDICT_ALLOW};
}

/* Decides lookups and connections. */
#include "policy/model_hosts.h"
#include "policy/needs.h"

struct decision decision_unmatched(const struct policy *policy,
                                   const struct destination *destination, enum reason_code reason)
{
    struct decision decision = decision_deny(NULL, reason);

    decision.body_max = BODY_UNLIMITED;
    if (policy->observe && strcmp(destination->name, HOST_INTERNAL) != 0)
        decision.verdict = VERDICT_OBSERVE;
    return decision;
}

static const struct rule *connection_blocker(const struct policy *policy,
                                             const struct destination *destination)
{
    RULES_FOREACH (rule, &policy->block, destination)
        if (!rule_is_about_requests(rule) &&
            rule_service(rule, destination->port, destination->udp))
            return rule;
    return NULL;
}

/* The last of the block rules that together cover every port of `service`, or NULL. */
static const struct rule *service_blocker(const struct policy *policy, struct destination *host,
                                          const struct service *service)
{
    const struct rule *rule = NULL;

    host->udp = service->protocol == PROTOCOL_UDP;
    for (unsigned port = service->first_port; port <= service->last_port;) {
        host->port = (uint16_t)port;
        rule = connection_blocker(policy, host);
        if (!rule)
            return NULL;
        port = rule_service(rule, host->port, host->udp)->last_port + 1U;
    }
    return rule;
}

struct destination destination_named(const char *name, uint16_t port)
{
    struct destination destination = {.port = port};

    span_to_string(span_of(name), destination.name, sizeof destination.name);
    return destination;
}

struct decision policy_decide_name(const struct policy *policy, const char *name)
{
    static const struct service any_tcp = {
        .first_port = 1, .last_port = UINT16_MAX, .protocol = PROTOCOL_TCP};
    struct destination host = destination_named(name, PORT_ANY);
    const struct rule *blocker = NULL;

    RULES_FOREACH (rule, &policy->allow, &host)
        for (size_t i = 0; i < rule->service_count; i++)
            if (!(blocker = service_blocker(policy, &host, &rule->services[i])))
                return (struct decision){.verdict = VERDICT_ALLOW, .rule = rule};
    if (!blocker || policy->observe)
        blocker = service_blocker(policy, &host, &any_tcp);
    return blocker ? decision_deny(blocker, REASON_BLOCKED)
                   : decision_unmatched(policy, &host, REASON_NO_RULE_FOR_NAME);
}

static enum reason_code unmatched_reason(const struct policy *policy,
                                         const struct destination *destination)
{
    struct destination any_port = *destination;

    any_port.port = PORT_ANY;
    if (!rules_find(&policy->allow, &any_port))
        return destination->name[0] ? REASON_NO_RULE_FOR_NAME : REASON_NO_RULE_FOR_ADDRESS;
    return destination->udp ? REASON_NO_RULE_FOR_UDP_PORT : REASON_NO_RULE_FOR_PORT;
}

static bool inspects_by_default(const struct policy *policy)
{
    return policy->inspection != INSPECT_NEEDED;
}

/* Some rule or limit holds only if the gate sees each request. */
static bool must_see_requests(const struct policy *policy, const struct connection_needs *needs)
{
    return needs->request_rule || needs->counts_tokens || needs->counts_requests ||
           policy->limits.requests;
}

struct decision policy_decide_connection(const struct policy *policy,
                                         const struct destination *destination)
{
    const struct rule *blocker = connection_blocker(policy, destination);
    struct connection_needs needs = {.protocol = usual_protocol(destination)};

    if (blocker)
        return decision_deny(blocker, REASON_BLOCKED);
    if (!destination->name[0]) {
        struct decision screened =
            policy_screen(policy, destination, destination->address, NULL, 0);

        if (!decision_passes(screened))
            return screened;
    }
    apply_allow_rules(policy, destination, &needs);

    struct decision decision = {.verdict = VERDICT_ALLOW, .rule = needs.allowed_by};

    if (!needs.allowed_by)
        decision = decision_unmatched(policy, destination, unmatched_reason(policy, destination));
    if (!needs.allowed_by && destination->udp && destination->port == PORT_HTTPS)
        return decision_deny(NULL, REASON_QUIC);
    if (!decision_passes(decision))
        return decision;
    apply_block_rules(policy, destination, &needs);
    apply_token_limits(policy, destination, &needs);
    if (needs.counts_tokens && destination->udp)
        return decision_deny(decision.rule, REASON_TOKENS_OVER_UDP);

    bool is_bound = rules_find(&policy->bound_hosts, destination);

    decision.protocol = is_bound && needs.protocol == PROTOCOL_TCP ? PROTOCOL_TLS : needs.protocol;
    if (decision.protocol != PROTOCOL_TLS)
        return decision;
    decision.passthrough = rules_find(&policy->passthrough, destination);
    if (decision.passthrough && needs.request_rule)
        return decision_deny(needs.request_rule, REASON_PASSTHROUGH_HIDES_REQUESTS);
    if (decision.passthrough && needs.counts_tokens && is_model_host(destination->name))
        return decision_deny(decision.rule, REASON_PASSTHROUGH_HIDES_TOKENS);
    decision.inspect = !decision.passthrough && (is_bound || inspects_by_default(policy) ||
                                                 must_see_requests(policy, &needs));
    return decision;
}

/* The first exact rule for the host that checks requests or limits tokens. A file that also lists
 * such a rule's host under `passthrough` is refused, whatever else allows the host. */
static const struct rule *own_request_rule(const struct rules *rules,
                                           const struct destination *destination)
{
    RULES_FOREACH (rule, rules, destination)
        if (!rule_is_wildcard(rule) && rule_tcp_service(rule, destination->port) &&
            (rule_is_about_requests(rule) || rule->limits.tokens))
            return rule;
    return NULL;
}

struct inspection_causes policy_inspection_causes(const struct policy *policy,
                                                  const struct destination *destination)
{
    struct connection_needs allowed = {.protocol = PROTOCOL_TLS};
    struct connection_needs blocked = {.protocol = PROTOCOL_TLS};

    apply_allow_rules(policy, destination, &allowed);
    apply_token_limits(policy, destination, &allowed);
    apply_block_rules(policy, destination, &blocked);

    struct inspection_causes causes = {
        .allow_rule = allowed.request_rule ? allowed.request_rule
                                           : own_request_rule(&policy->allow, destination),
        .block_rule = blocked.request_rule,
        .limits_tokens = allowed.counts_tokens && is_model_host(destination->name),
    };

    for (const struct binding *binding = policy->bindings; binding && !causes.secret;
         binding = binding->next)
        if (binding_covers(binding, destination))
            causes.secret = binding->name;
    return causes;
}

#include "policy/needs.h"

#include "policy/model_hosts.h"

enum protocol usual_protocol(const struct destination *destination)
{
    if (destination->udp)
        return PROTOCOL_UDP;
    if (destination->port == PORT_HTTPS)
        return PROTOCOL_TLS;
    return destination->port == PORT_HTTP ? PROTOCOL_HTTP : PROTOCOL_TCP;
}

static bool carries_requests(enum protocol protocol)
{
    return protocol == PROTOCOL_TLS || protocol == PROTOCOL_HTTP;
}

void apply_allow_rules(const struct policy *policy, const struct destination *destination,
                       struct connection_needs *needs)
{
    enum protocol git_protocol = PROTOCOL_NONE;

    RULES_FOREACH (rule, &policy->allow, destination) {
        const struct service *service = rule_service(rule, destination->port, destination->udp);

        if (!service)
            continue;
        /* Rules add up, so the widest rule decides which protocol the connection may use. */
        if (!needs->allowed_by || (!needs->allows_any_request && !rule_is_about_requests(rule)) ||
            (service->protocol == PROTOCOL_TCP && needs->protocol != PROTOCOL_TCP)) {
            needs->allowed_by = rule;
            needs->protocol = service->protocol;
        }
        needs->allows_any_request |= !rule_is_about_requests(rule);
        needs->counts_requests |= rule->limits.requests != 0;
        if (rule->repository) {
            needs->request_rule = rule;
            git_protocol = service->protocol;
        }
    }
    if (needs->request_rule)
        needs->protocol = git_protocol;
    else if (!needs->allows_any_request)
        needs->request_rule = needs->allowed_by;
}

/* Raw TCP would slip past a block rule about requests, so the rule's own protocol is enforced. */
void apply_block_rules(const struct policy *policy, const struct destination *destination,
                       struct connection_needs *needs)
{
    RULES_FOREACH (rule, &policy->block, destination) {
        const struct service *service = rule_service(rule, destination->port, destination->udp);

        if (!service)
            continue;
        if (needs->protocol == PROTOCOL_TCP)
            needs->protocol = carries_requests(service->protocol) ? service->protocol
                                                                  : usual_protocol(destination);
        if (carries_requests(needs->protocol))
            needs->request_rule = rule;
    }
}

/* Raw TCP would slip past a limit on tokens as well. */
void apply_token_limits(const struct policy *policy, const struct destination *destination,
                        struct connection_needs *needs)
{
    RULES_FOREACH (rule, &policy->allow, destination) {
        const struct service *service =
            rule->limits.tokens ? rule_tcp_service(rule, destination->port) : NULL;

        needs->counts_tokens |= service != NULL;
        if (service && needs->protocol == PROTOCOL_TCP)
            needs->protocol = service->protocol;
    }
    if (!policy->limits.tokens || !is_model_host(destination->name))
        return;
    needs->counts_tokens = true;
    if (needs->protocol == PROTOCOL_TCP)
        needs->protocol = destination->port == PORT_HTTP ? PROTOCOL_HTTP : PROTOCOL_TLS;
}

/* Decides lookups and connections. */
#include "policy/compiled.h"
#include "policy/model_hosts.h"
#include "policy/tunnel.h"

/* What the rules for one host and port ask of a connection. */
struct demands {
    const struct rule *allowed_by;
    enum protocol protocol;
    bool unconditional;         /* some rule allows every request */
    const struct rule *checked; /* a rule that holds only if requests are seen */
    bool counts_requests;
    bool counts_tokens;
};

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

static struct destination destination_named(const char *name, uint16_t port)
{
    struct destination destination = {.port = port};

    span_to_string(span_of(name), destination.name, sizeof destination.name);
    return destination;
}

struct decision policy_decide_name(const struct policy *policy, const char *name)
{
    static const struct service any_tcp = {1, UINT16_MAX, PROTOCOL_TCP};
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

static enum protocol usual_protocol(const struct destination *destination)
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

static void gather_allowances(const struct policy *policy, const struct destination *destination,
                              struct demands *demands)
{
    enum protocol checked_protocol = PROTOCOL_NONE;

    RULES_FOREACH (rule, &policy->allow, destination) {
        const struct service *service = rule_service(rule, destination->port, destination->udp);

        if (!service)
            continue;
        /* Rules add up, so the one that allows most says what may be spoken. */
        if (!demands->allowed_by || (!demands->unconditional && !rule_is_about_requests(rule)) ||
            (service->protocol == PROTOCOL_TCP && demands->protocol != PROTOCOL_TCP)) {
            demands->allowed_by = rule;
            demands->protocol = service->protocol;
        }
        demands->unconditional |= !rule_is_about_requests(rule);
        demands->counts_requests |= rule->limits.requests != 0;
        if (rule->repository) {
            demands->checked = rule;
            checked_protocol = service->protocol;
        }
    }
    if (demands->checked)
        demands->protocol = checked_protocol;
    else if (!demands->unconditional)
        demands->checked = demands->allowed_by;
}

/* Raw TCP would slip past a block rule about requests, so the rule's own protocol is enforced. */
static void gather_blocks(const struct policy *policy, const struct destination *destination,
                          struct demands *demands)
{
    RULES_FOREACH (rule, &policy->block, destination) {
        const struct service *service = rule_service(rule, destination->port, destination->udp);

        if (!service)
            continue;
        if (demands->protocol == PROTOCOL_TCP)
            demands->protocol = carries_requests(service->protocol) ? service->protocol
                                                                    : usual_protocol(destination);
        if (carries_requests(demands->protocol))
            demands->checked = rule;
    }
}

/* Raw TCP would slip past a limit on tokens as well. */
static void gather_token_limits(const struct policy *policy, const struct destination *destination,
                                struct demands *demands)
{
    RULES_FOREACH (rule, &policy->allow, destination) {
        const struct service *service =
            rule->limits.tokens ? rule_service(rule, destination->port, false) : NULL;

        demands->counts_tokens |= service != NULL;
        if (service && demands->protocol == PROTOCOL_TCP)
            demands->protocol = service->protocol;
    }
    if (!policy->limits.tokens || !is_model_host(destination->name))
        return;
    demands->counts_tokens = true;
    if (demands->protocol == PROTOCOL_TCP)
        demands->protocol = destination->port == PORT_HTTP ? PROTOCOL_HTTP : PROTOCOL_TLS;
}

static enum reason_code why_unmatched(const struct policy *policy,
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
static bool must_see_requests(const struct policy *policy, const struct demands *demands)
{
    return demands->checked || demands->counts_tokens || demands->counts_requests ||
           policy->limits.requests;
}

struct decision policy_decide_connection(const struct policy *policy,
                                         const struct destination *destination)
{
    const struct rule *blocker = connection_blocker(policy, destination);
    struct demands demands = {.protocol = usual_protocol(destination)};

    if (blocker)
        return decision_deny(blocker, REASON_BLOCKED);
    if (!destination->name[0]) {
        struct decision screened =
            policy_screen(policy, destination, destination->address, NULL, 0);

        if (!decision_passes(screened))
            return screened;
    }
    gather_allowances(policy, destination, &demands);

    struct decision decision = {.verdict = VERDICT_ALLOW, .rule = demands.allowed_by};

    if (!demands.allowed_by)
        decision = decision_unmatched(policy, destination, why_unmatched(policy, destination));
    if (!demands.allowed_by && destination->udp && destination->port == PORT_HTTPS)
        return decision_deny(NULL, REASON_QUIC);
    if (!decision_passes(decision))
        return decision;
    gather_blocks(policy, destination, &demands);
    gather_token_limits(policy, destination, &demands);
    if (demands.counts_tokens && destination->udp)
        return decision_deny(decision.rule, REASON_TOKENS_OVER_UDP);

    bool is_bound = rules_find(&policy->bound_hosts, destination);

    decision.protocol =
        is_bound && demands.protocol == PROTOCOL_TCP ? PROTOCOL_TLS : demands.protocol;
    if (decision.protocol != PROTOCOL_TLS)
        return decision;
    decision.passthrough = rules_find(&policy->passthrough, destination);
    if (decision.passthrough && demands.checked)
        return decision_deny(demands.checked, REASON_PASSTHROUGH_HIDES_REQUESTS);
    if (decision.passthrough && demands.counts_tokens && is_model_host(destination->name))
        return decision_deny(decision.rule, REASON_PASSTHROUGH_HIDES_TOKENS);
    decision.inspect = !decision.passthrough && (is_bound || inspects_by_default(policy) ||
                                                 must_see_requests(policy, &demands));
    return decision;
}

/* A file that lists such a rule's own host under `passthrough` is refused, whatever else allows it.
 */
static const struct rule *own_request_rule(const struct rules *rules,
                                           const struct destination *destination)
{
    RULES_FOREACH (rule, rules, destination)
        if (!rule_is_wildcard(rule) && rule_service(rule, destination->port, false) &&
            (rule_is_about_requests(rule) || rule->limits.tokens))
            return rule;
    return NULL;
}

struct opening_causes policy_opening_causes(const struct policy *policy,
                                            const struct destination *destination)
{
    struct demands allowed = {.protocol = PROTOCOL_TLS};
    struct demands blocked = {.protocol = PROTOCOL_TLS};

    gather_allowances(policy, destination, &allowed);
    gather_token_limits(policy, destination, &allowed);
    gather_blocks(policy, destination, &blocked);

    struct opening_causes causes = {
        .allow_rule =
            allowed.checked ? allowed.checked : own_request_rule(&policy->allow, destination),
        .block_rule = blocked.checked,
        .limits_tokens = allowed.counts_tokens && is_model_host(destination->name),
    };

    for (const struct binding *binding = policy->bindings; binding && !causes.secret;
         binding = binding->next)
        if (binding_covers(binding, destination))
            causes.secret = binding->name;
    return causes;
}

struct decision policy_decide_tunnel(const struct policy *policy,
                                     const struct destination *destination)
{
    struct demands demands = {.protocol = usual_protocol(destination)};

    gather_allowances(policy, destination, &demands);
    RULES_FOREACH (rule, &policy->block, destination)
        if (rule_service(rule, destination->port, false))
            demands.checked = rule;
    gather_token_limits(policy, destination, &demands);
    if (demands.checked)
        return decision_deny(demands.checked, REASON_UPGRADE_HIDES_REQUESTS);
    if (demands.counts_tokens)
        return decision_deny(policy_token_rule(policy, destination, NULL),
                             REASON_UPGRADE_HIDES_TOKENS);
    return (struct decision){.verdict = VERDICT_ALLOW, .rule = demands.allowed_by};
}

const struct rule *policy_token_rule(const struct policy *policy,
                                     const struct destination *destination,
                                     const struct rule *allowed_by)
{
    if (allowed_by && allowed_by->limits.tokens)
        return allowed_by;
    RULES_FOREACH (rule, &policy->allow, destination)
        if (rule->limits.tokens && rule_service(rule, destination->port, false))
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

static void visit_services(const struct rule *rule, opening_visitor *visit, void *context)
{
    for (size_t i = 0; i < rule->service_count; i++) {
        const struct service *service = &rule->services[i];

        visit(&(struct opening){rule->prefix, service->first_port, service->last_port,
                                service->protocol == PROTOCOL_UDP},
              context);
    }
}

static void visit_observed(struct prefix prefix, opening_visitor *visit, void *context)
{
    visit(&(struct opening){prefix, 1, UINT16_MAX, false}, context);
    visit(&(struct opening){prefix, 1, PORT_HTTPS - 1, true}, context);
    visit(&(struct opening){prefix, PORT_HTTPS + 1, UINT16_MAX, true}, context);
}

void policy_each_name_opening(const struct policy *policy, const char *name, opening_visitor *visit,
                              void *context)
{
    struct destination host = destination_named(name, PORT_ANY);

    RULES_FOREACH (rule, &policy->allow, &host)
        visit_services(rule, visit, context);
    if (decision_passes(decision_unmatched(policy, &host, REASON_NONE)))
        visit_observed((struct prefix){0}, visit, context);
}

void policy_each_wildcard_opening(const struct policy *policy, opening_visitor *visit,
                                  void *context)
{
    for (const struct rule *rule = policy->allow.first; rule; rule = rule->next)
        if (rule_is_wildcard(rule))
            visit_services(rule, visit, context);
    if (policy->observe)
        visit_observed((struct prefix){0}, visit, context);
}

void policy_each_address_opening(const struct policy *policy, opening_visitor *visit, void *context)
{
    for (const struct rule *rule = policy->allow.first; rule; rule = rule->next)
        if (rule->kind == HOST_ADDRESS)
            visit_services(rule, visit, context);
    if (policy->observe) {
        visit_observed((struct prefix){address_from_ipv4("\0\0\0"), IPV4_MAPPED_BITS}, visit,
                       context);
        visit_observed((struct prefix){0}, visit, context);
    }
}

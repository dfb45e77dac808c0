/* Lists the addresses and ports that the packet filter must open for a policy. */
#include "policy/compiled.h"

static void visit_services(const struct rule *rule, opening_visitor *visit, void *context)
{
    for (size_t i = 0; i < rule->service_count; i++) {
        const struct service *service = &rule->services[i];

        visit(&(struct opening){.prefix = rule->prefix,
                                .first_port = service->first_port,
                                .last_port = service->last_port,
                                .udp = service->protocol == PROTOCOL_UDP},
              context);
    }
}

static void visit_observed(struct prefix prefix, opening_visitor *visit, void *context)
{
    visit(
        &(struct opening){.prefix = prefix, .first_port = 1, .last_port = UINT16_MAX, .udp = false},
        context);
    visit(
        &(struct opening){
            .prefix = prefix, .first_port = 1, .last_port = PORT_HTTPS - 1, .udp = true},
        context);
    visit(
        &(struct opening){
            .prefix = prefix, .first_port = PORT_HTTPS + 1, .last_port = UINT16_MAX, .udp = true},
        context);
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
        visit_observed(
            (struct prefix){.address = address_from_ipv4("\0\0\0"), .bits = IPV4_MAPPED_BITS},
            visit, context);
        visit_observed((struct prefix){0}, visit, context);
    }
}

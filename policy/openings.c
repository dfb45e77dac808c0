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

static void keep_opening(const struct opening *opening, void *list)
{
    buffer_add(list, span_bytes(opening, sizeof *opening));
}

static int by_port(const void *a, const void *b)
{
    const struct opening *first = a;
    const struct opening *second = b;

    return first->udp != second->udp ? first->udp - second->udp
                                     : first->first_port - second->first_port;
}

/* Takes over `list`. */
static struct opening *merge_openings(struct buffer *list, size_t *merged_count)
{
    if (!buffer_reserve(list, 1)) {
        buffer_free(list);
        return NULL;
    }

    struct opening *openings = (struct opening *)list->data;
    size_t count = list->len / sizeof *openings;

    qsort(openings, count, sizeof *openings, by_port);
    *merged_count = 0;
    for (size_t i = 0; i < count;) {
        struct opening merged = openings[i++];

        for (; i < count && openings[i].udp == merged.udp &&
               openings[i].first_port <= merged.last_port;
             i++)
            if (openings[i].last_port > merged.last_port)
                merged.last_port = openings[i].last_port;
        openings[(*merged_count)++] = merged;
    }
    return openings;
}

struct opening *policy_name_openings(const struct policy *policy, const char *name, size_t *count)
{
    struct buffer list = {0};
    struct destination host = destination_named(name, PORT_ANY);

    RULES_FOREACH (rule, &policy->allow, &host)
        visit_services(rule, keep_opening, &list);
    if (decision_passes(decision_unmatched(policy, &host, REASON_NONE)))
        visit_observed((struct prefix){0}, keep_opening, &list);
    return merge_openings(&list, count);
}

struct opening *policy_wildcard_openings(const struct policy *policy, size_t *count)
{
    struct buffer list = {0};

    for (const struct rule *rule = policy->allow.first; rule; rule = rule->next)
        if (rule_is_wildcard(rule))
            visit_services(rule, keep_opening, &list);
    if (policy->observe)
        visit_observed((struct prefix){0}, keep_opening, &list);
    return merge_openings(&list, count);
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

#include "policy/rule.h"

/* Chains are keyed by the host as a rule spells it. Address rules share one. */
#define ADDRESS_CHAIN "/"

struct chain_key {
    char text[NAME_SIZE + sizeof "*."];
};

static struct chain_key key_below(const char *domain)
{
    struct chain_key key;

    *(char *)mempcpy(stpcpy(key.text, "*."), domain, strnlen(domain, NAME_MAX_LEN)) = '\0';
    return key;
}

struct result rules_add(struct rules *rules, struct rule *rule)
{
    struct chain_key below = key_below(rule->kind == HOST_BELOW ? rule->name : "");
    struct span key = span_of(rule->kind == HOST_ADDRESS ? ADDRESS_CHAIN
                              : rule->kind == HOST_EXACT ? rule->name
                                                         : below.text);
    struct rule *alike = table_get(&rules->chains, key);

    rule->next = rule->next_alike = NULL;
    if (alike)
        alike->last_alike->next_alike = rule;
    else
        TRY(table_put(&rules->chains, key, rule));
    (alike ? alike : rule)->last_alike = rule;
    *(rules->last ? &rules->last->next : &rules->first) = rule;
    rules->last = rule;
    rules->count++;
    rules->has_wildcards |= rule_is_wildcard(rule);
    return RESULT_OK;
}

struct result rules_add_copies(struct rules *rules, const struct rules *from, struct arena *arena)
{
    for (const struct rule *rule = from->first; rule; rule = rule->next) {
        struct rule *copy = arena_alloc(arena, sizeof *copy);

        if (!copy)
            return RESULT_FAILED;
        *copy = *rule;
        TRY(rules_add(rules, copy));
    }
    return RESULT_OK;
}

void rules_free(struct rules *rules)
{
    table_clear(&rules->chains, NULL);
    *rules = (struct rules){0};
}

struct rule_walk rules_walk(const struct rules *rules, const struct destination *destination)
{
    const char *name = destination->name;
    struct rule_walk walk = {rules, destination};

    if (rules->count == 0)
        return walk;
    walk.next = table_get(&rules->chains, span_of(*name ? name : ADDRESS_CHAIN));
    /* No wildcard reaches the host's loopback. */
    if (rules->has_wildcards && *name && strcmp(name, HOST_INTERNAL) != 0)
        walk.suffix = name;
    return walk;
}

static bool spares(const struct rule *rule, const char *name)
{
    TEXTS_FOREACH (spared, rule->except)
        if (spared[0] == '*' ? name_is_below(name, spared + 2) : strcmp(name, spared) == 0)
            return true;
    return false;
}

/* IPv4 lies inside ::/0 only by the way that we store it. */
static bool rule_has_address(const struct rule *rule, struct address address)
{
    return address_is_ipv4(address) == address_is_ipv4(rule->prefix.address) &&
           prefix_contains(rule->prefix, address);
}

const struct rule *rule_walk_next(struct rule_walk *walk)
{
    for (;;) {
        const struct rule *rule = walk->next;

        if (rule) {
            walk->next = rule->next_alike;
            if (rule->kind == HOST_ADDRESS ? rule_has_address(rule, walk->destination->address)
                                           : !spares(rule, walk->destination->name))
                return rule;
        } else if (walk->suffix) {
            const char *dot = strchr(walk->suffix, '.');

            walk->suffix = dot ? dot + 1 : NULL;
            walk->next =
                table_get(&walk->rules->chains, span_of(key_below(dot ? dot + 1 : "").text));
        } else {
            return NULL;
        }
    }
}

const struct rule *rules_find(const struct rules *rules, const struct destination *destination)
{
    RULES_FOREACH (rule, rules, destination)
        if (rule_service(rule, destination->port, destination->udp))
            return rule;
    return NULL;
}

static bool carries(const struct service *service, bool udp)
{
    return service->protocol == PROTOCOL_NONE || udp == (service->protocol == PROTOCOL_UDP);
}

const struct service *rule_service(const struct rule *rule, uint16_t port, bool udp)
{
    for (size_t i = 0; i < rule->service_count; i++) {
        const struct service *service = &rule->services[i];

        if (port == PORT_ANY ||
            (port >= service->first_port && port <= service->last_port && carries(service, udp)))
            return service;
    }
    return NULL;
}

bool rule_is_about_requests(const struct rule *rule)
{
    return rule->methods || rule->paths || rule->repository;
}

bool rule_has_method(const struct rule *rule, const char *method)
{
    return !rule->methods || texts_contain(rule->methods, span_of(method));
}

bool rule_host_covers(const struct rule *outer, const struct rule *inner)
{
    if (outer->kind == HOST_ADDRESS || inner->kind == HOST_ADDRESS)
        return outer->kind == inner->kind && outer->prefix.bits <= inner->prefix.bits &&
               rule_has_address(outer, inner->prefix.address);
    if (outer->kind == inner->kind && strcmp(outer->name, inner->name) == 0)
        return true;
    if (outer->kind == HOST_EXACT || strcmp(inner->name, HOST_INTERNAL) == 0)
        return false;
    return outer->kind == HOST_ANY || name_is_below(inner->name, outer->name);
}

bool rule_hosts_overlap(const struct rule *a, const struct rule *b)
{
    return rule_host_covers(a, b) || rule_host_covers(b, a);
}

static bool services_overlap(const struct service *a, const struct service *b)
{
    return a->first_port <= b->last_port && b->first_port <= a->last_port &&
           (b->protocol == PROTOCOL_NONE || carries(a, b->protocol == PROTOCOL_UDP));
}

bool rules_overlap(const struct rule *a, const struct rule *b)
{
    if (!rule_hosts_overlap(a, b))
        return false;
    for (size_t i = 0; i < a->service_count; i++)
        for (size_t j = 0; j < b->service_count; j++)
            if (services_overlap(&a->services[i], &b->services[j]))
                return true;
    return false;
}

bool service_covers(const struct service *outer, const struct service *inner)
{
    return outer->first_port <= inner->first_port && inner->last_port <= outer->last_port &&
           (outer->protocol == inner->protocol || outer->protocol == PROTOCOL_NONE ||
            (outer->protocol == PROTOCOL_TCP && inner->protocol != PROTOCOL_UDP));
}

const char *rule_text(const struct rule *rule)
{
    return rule ? rule->text : NULL;
}

const struct limits *rule_limits(const struct rule *rule)
{
    return &rule->limits;
}

bool rule_is_wildcard(const struct rule *rule)
{
    return rule->kind == HOST_BELOW || rule->kind == HOST_ANY;
}

#include "policy/rule.h"

#include "policy/host_pattern.h"

/* Chains are keyed by the host as a rule spells it. Address rules share one, and so do the patterns
 * of one domain. */
#define ADDRESS_CHAIN "/"
#define BELOW_MARK "*."
#define PATTERN_MARK "?."

static struct host_pattern marked(const char *mark, const char *name)
{
    struct host_pattern key;

    *(char *)mempcpy(stpcpy(key.text, mark), name, strnlen(name, NAME_MAX_LEN)) = '\0';
    return key;
}

struct host_pattern rule_host_pattern(const struct rule *rule)
{
    if (rule->kind == HOST_ANY)
        return marked("*", "");
    return marked(rule->kind == HOST_BELOW ? BELOW_MARK : "", rule->name);
}

static struct host_pattern chain_of(const struct rule *rule)
{
    if (rule->kind == HOST_ADDRESS)
        return marked(ADDRESS_CHAIN, "");
    if (rule->kind == HOST_PATTERN)
        return marked(PATTERN_MARK, host_pattern_domain(rule->name));
    return marked(rule->kind == HOST_EXACT ? "" : BELOW_MARK, rule->name);
}

struct result rules_add(struct rules *rules, struct rule *rule)
{
    struct host_pattern chain = chain_of(rule);
    struct span key = span_of(chain.text);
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
    rules->pattern_count += rule->kind == HOST_PATTERN;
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

/* The name whose parent domains are searched for wildcards, or NULL. No wildcard reaches a bare
 * address or the host's loopback. */
static const char *name_for_wildcards(const char *name)
{
    return *name && strcmp(name, HOST_INTERNAL) != 0 ? name : NULL;
}

struct rule_walk rules_walk(const struct rules *rules, const struct destination *destination)
{
    const char *name = destination->name;
    struct rule_walk walk = {rules, destination};

    if (rules->count == 0)
        return walk;
    walk.next = table_get(&rules->chains, span_of(*name ? name : ADDRESS_CHAIN));
    if (rules->has_wildcards)
        walk.suffix = name_for_wildcards(name);
    return walk;
}

static bool spares(const struct rule *rule, const char *name)
{
    TEXTS_FOREACH (spared, rule->except)
        if (host_pattern_covers(spared, name))
            return true;
    return false;
}

/* IPv4 lies inside ::/0 only by the way that we store it. */
static bool rule_has_address(const struct rule *rule, struct address address)
{
    return address_is_ipv4(address) == address_is_ipv4(rule->prefix.address) &&
           prefix_contains(rule->prefix, address);
}

/* For a rule in one of the destination's chains. */
static bool rule_has_host(const struct rule *rule, const struct destination *destination)
{
    if (rule->kind == HOST_ADDRESS)
        return rule_has_address(rule, destination->address);
    return (rule->kind != HOST_PATTERN || host_pattern_covers(rule->name, destination->name)) &&
           !spares(rule, destination->name);
}

static const struct rule *next_chain(struct rule_walk *walk)
{
    const char *dot = strchr(walk->suffix, '.');
    const char *domain = dot ? dot + 1 : "";

    walk->tried_patterns = walk->rules->pattern_count && !walk->tried_patterns;
    if (!walk->tried_patterns)
        walk->suffix = dot ? domain : NULL;

    struct host_pattern chain = marked(walk->tried_patterns ? PATTERN_MARK : BELOW_MARK, domain);

    return table_get(&walk->rules->chains, span_of(chain.text));
}

const struct rule *rule_walk_next(struct rule_walk *walk)
{
    for (;;) {
        const struct rule *rule = walk->next;

        if (rule) {
            walk->next = rule->next_alike;
            if (rule_has_host(rule, walk->destination))
                return rule;
        } else if (walk->suffix) {
            walk->next = next_chain(walk);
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
    return rule->methods || rule->paths || rule->repository || rule->body_max;
}

bool rule_has_method(const struct rule *rule, const char *method)
{
    return !rule->methods || texts_contain(rule->methods, span_of(method));
}

uint64_t rule_body_max(const struct rule *rule)
{
    static const char *const reads[] = {"GET", "HEAD", "OPTIONS", "TRACE", NULL};

    if (rule->body_max)
        return rule->body_max;
    if (rule->repository)
        return GIT_FETCH_BODY_DEFAULT;
    TEXTS_FOREACH (method, rule->methods)
        if (!texts_contain(reads, span_of(method)))
            return BODY_UNLIMITED;
    return rule->methods ? 0 : BODY_UNLIMITED;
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
    if (outer->kind == HOST_PATTERN)
        return host_pattern_covers(outer->name, rule_host_pattern(inner).text);
    return outer->kind == HOST_ANY || name_is_below(inner->name, outer->name);
}

bool rule_hosts_overlap(const struct rule *a, const struct rule *b)
{
    if ((a->kind == HOST_PATTERN || b->kind == HOST_PATTERN) && a->kind != HOST_ADDRESS &&
        b->kind != HOST_ADDRESS)
        return host_patterns_overlap(rule_host_pattern(a).text, rule_host_pattern(b).text);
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
    return rule->kind != HOST_EXACT && rule->kind != HOST_ADDRESS;
}

/* Keeps rules in sets that are indexed by host, and finds the rules for a destination. */
#include "policy/rule.h"

#include "policy/host_pattern.h"

/* A chain is the list of rules that share a key in the set's table. The key is the host as the rule
 * spells it. All address rules share one chain, and so do the patterns under one domain. */
#define ADDRESS_CHAIN "/"
#define BELOW_PREFIX "*."
#define PATTERN_PREFIX "?."

static struct host_pattern with_prefix(const char *prefix, const char *name)
{
    struct host_pattern key;

    *(char *)mempcpy(stpcpy(key.text, prefix), name, strnlen(name, NAME_MAX_LEN)) = '\0';
    return key;
}

struct host_pattern rule_host_pattern(const struct rule *rule)
{
    if (rule->kind == HOST_ANY)
        return with_prefix("*", "");
    return with_prefix(rule->kind == HOST_BELOW ? BELOW_PREFIX : "", rule->name);
}

static struct host_pattern chain_of(const struct rule *rule)
{
    if (rule->kind == HOST_ADDRESS)
        return with_prefix(ADDRESS_CHAIN, "");
    if (rule->kind == HOST_PATTERN)
        return with_prefix(PATTERN_PREFIX, host_pattern_domain(rule->name));
    return with_prefix(rule->kind == HOST_EXACT ? "" : BELOW_PREFIX, rule->name);
}

struct result rules_add(struct rules *rules, struct rule *rule)
{
    struct host_pattern chain = chain_of(rule);
    struct span key = span_of(chain.text);
    struct rule *same_host = table_get(&rules->chains, key);

    rule->next = rule->next_in_chain = NULL;
    if (same_host)
        same_host->last_in_chain->next_in_chain = rule;
    else
        TRY(table_put(&rules->chains, key, rule));
    (same_host ? same_host : rule)->last_in_chain = rule;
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
    struct rule_walk walk = {.rules = rules, .destination = destination};

    if (rules->count == 0)
        return walk;
    walk.next = table_get(&rules->chains, span_of(*name ? name : ADDRESS_CHAIN));
    if (rules->has_wildcards)
        walk.suffix = name_for_wildcards(name);
    return walk;
}

static bool is_excepted(const struct rule *rule, const char *name)
{
    TEXTS_FOREACH (exception, rule->except)
        if (host_pattern_covers(exception, name))
            return true;
    return false;
}

/* IPv4 addresses are stored as mapped IPv6, but the rule ::/0 must not match them. */
bool rule_has_address(const struct rule *rule, struct address address)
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
           !is_excepted(rule, destination->name);
}

static const struct rule *next_chain(struct rule_walk *walk)
{
    const char *dot = strchr(walk->suffix, '.');
    const char *domain = dot ? dot + 1 : "";

    walk->tried_patterns = walk->rules->pattern_count && !walk->tried_patterns;
    if (!walk->tried_patterns)
        walk->suffix = dot ? domain : NULL;

    struct host_pattern chain =
        with_prefix(walk->tried_patterns ? PATTERN_PREFIX : BELOW_PREFIX, domain);

    return table_get(&walk->rules->chains, span_of(chain.text));
}

const struct rule *rule_walk_next(struct rule_walk *walk)
{
    for (;;) {
        const struct rule *rule = walk->next;

        if (rule) {
            walk->next = rule->next_in_chain;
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

bool service_carries(const struct service *service, bool udp)
{
    return service->protocol == PROTOCOL_NONE || udp == (service->protocol == PROTOCOL_UDP);
}

const struct service *rule_service(const struct rule *rule, uint16_t port, bool udp)
{
    for (size_t i = 0; i < rule->service_count; i++) {
        const struct service *service = &rule->services[i];

        if (port == PORT_ANY || (port >= service->first_port && port <= service->last_port &&
                                 service_carries(service, udp)))
            return service;
    }
    return NULL;
}

bool rule_is_about_requests(const struct rule *rule)
{
    return rule->methods || rule->paths || rule->repository || rule->body_max;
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

/* Compares rules with one another. No decision on traffic needs this. */
#include "policy/coverage.h"

#include "policy/compiled.h"
#include "policy/host_pattern.h"
#include "policy/path.h"
#include "policy/ranges.h"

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
           (b->protocol == PROTOCOL_NONE || service_carries(a, b->protocol == PROTOCOL_UDP));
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

/* A `*` in an inner pattern is matched as a character, which only an outer `*` can do. */
static bool pattern_covers(const char *outer, const char *inner)
{
    if (strstr(outer, ANY_SEGMENT) && !strchr(inner, '*'))
        return path_pattern_matches(span_of(outer), span_of(inner));
    return pattern_matches(span_of(outer), span_of(inner));
}

bool patterns_cover(const char *const *outer, const char *const *inner)
{
    TEXTS_FOREACH (wanted, inner) {
        bool covered = false;

        TEXTS_FOREACH (granted, outer)
            covered |= pattern_covers(granted, wanted);
        if (!covered)
            return false;
    }
    return true;
}

bool restriction_covers(const char *const *outer, const char *const *inner)
{
    return !outer || (inner && patterns_cover(outer, inner));
}

bool rule_reaches_private(const struct rule *rule)
{
    return rule->kind == HOST_ADDRESS ? prefix_reach(rule->prefix) == REACH_PRIVATE
                                      : rule->is_private;
}

bool rule_covers(const struct rule *outer, const struct rule *inner, const struct service *service)
{
    bool serves = false;

    for (size_t i = 0; i < outer->service_count; i++)
        serves |= service_covers(&outer->services[i], service);
    if (!serves || outer->except || !rule_host_covers(outer, inner))
        return false;
    if (rule_body_max(outer) <
        (inner->push && !outer->repository ? BODY_UNLIMITED : rule_body_max(inner)))
        return false;
    if (outer->repository)
        return inner->repository && pattern_covers(outer->repository, inner->repository) &&
               patterns_cover(outer->push, inner->push);
    return restriction_covers(outer->methods, inner->methods) &&
           restriction_covers(outer->paths, inner->paths);
}

bool rules_cover(const struct rules *outer, const struct rule *inner)
{
    for (size_t i = 0; i < inner->service_count; i++) {
        const struct rule *rule = outer->first;

        while (rule && !rule_covers(rule, inner, &inner->services[i]))
            rule = rule->next;
        if (!rule)
            return false;
    }
    return true;
}

static bool amount_covers(uint64_t outer, uint64_t inner)
{
    return !outer || (inner && inner <= outer);
}

bool limits_cover(const struct limits *outer, const struct limits *inner)
{
    return amount_covers(outer->upload, inner->upload) &&
           amount_covers(outer->tokens, inner->tokens) &&
           amount_covers(outer->connections, inner->connections) &&
           amount_covers(outer->names, inner->names) &&
           amount_covers(outer->requests, inner->requests) &&
           (!outer->requests || (uint64_t)inner->requests * outer->requests_period_s <=
                                    (uint64_t)outer->requests * inner->requests_period_s);
}

/* The policy has git rules wherever `git` and `rule` meet. */
static bool keeps_git_rule(const struct policy *policy, const struct rule *git,
                           const struct rule *rule)
{
    for (const struct rule *own = policy->allow.first; own; own = own->next)
        if (own->repository && rules_overlap(own, rule) && rules_overlap(own, git) &&
            (rule_host_covers(own, git) || rule_host_covers(own, rule)))
            return true;
    return false;
}

bool rules_grant(const struct rules *granted, const struct policy *policy, const struct rule *rule,
                 const struct service *service)
{
    bool git_alone = false;

    /* Where git rules are granted they alone decide pushes, so the policy's must too. */
    for (const struct rule *git = granted->first; git; git = git->next) {
        if (!git->repository || !rules_overlap(git, rule))
            continue;
        git_alone = true;
        if (!rule->repository && rule_has_method(rule, "POST") &&
            !keeps_git_rule(policy, git, rule))
            return false;
    }
    for (const struct rule *outer = granted->first; outer; outer = outer->next)
        if (rule_covers(outer, rule, service) &&
            (rule_reaches_private(outer) || !rule_reaches_private(rule)) &&
            !(git_alone && rule->push && !outer->repository) &&
            (limits_cover(&outer->limits, &rule->limits) ||
             limits_cover(&outer->limits, &policy->limits)))
            return true;
    return false;
}

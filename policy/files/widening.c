/* Compares two sandboxes' rules, secrets and limits, and lists what the second allows beyond the
 * first. */
#include "policy/files/widening.h"

#include "policy/coverage.h"
#include "policy/files/describe.h"
#include "policy/files/logins.h"
#include "policy/files/sections.h"
#include "policy/lookups.h"

struct policy_comparison {
    const struct sandbox *before;
    const struct sandbox *after;
    struct arena *arena;
    struct widening **end;
};

static void add(struct policy_comparison *comparison, struct widening found)
{
    struct widening *copy = arena_alloc(comparison->arena, sizeof *copy);

    if (!copy)
        return;
    *copy = found;
    *comparison->end = copy;
    comparison->end = &copy->next;
}

static bool reaches_host_network(const struct rule *rule)
{
    return rule_reaches_private(rule) || strcmp(rule->name, HOST_INTERNAL) == 0;
}

/* A rule's limit on tokens also holds for what other rules allow at its host. */
static bool keeps_token_limits(const struct policy *before, const struct policy *after,
                               const struct rule *rule)
{
    for (const struct rule *old = before->allow.first; old; old = old->next) {
        if (!old->limits.tokens || !rules_overlap(old, rule))
            continue;

        bool is_kept = after->limits.tokens && after->limits.tokens <= old->limits.tokens;

        for (const struct rule *now = after->allow.first; now && !is_kept; now = now->next)
            is_kept = now->limits.tokens && now->limits.tokens <= old->limits.tokens &&
                      (rule_host_covers(now, old) || rule_host_covers(now, rule));
        if (!is_kept)
            return false;
    }
    return true;
}

bool rule_was_allowed(const struct policy *before, const struct policy *after,
                      const struct rule *rule)
{
    if (!keeps_token_limits(before, after, rule))
        return false;
    if (before->observe && !reaches_host_network(rule))
        return true;
    for (size_t i = 0; i < rule->service_count; i++)
        if (!rules_grant(&before->allow, after, rule, &rule->services[i]))
            return false;
    return true;
}

bool rule_lifts_restriction(const struct policy *before, const struct policy *after,
                            const struct rule *rule)
{
    for (size_t i = 0; i < rule->service_count; i++) {
        struct rule part = *rule;
        const struct rule *old = before->allow.first;

        part.services = &rule->services[i];
        part.service_count = 1;
        while (old && !(rule_is_about_requests(old) && rules_overlap(old, &part)))
            old = old->next;
        if (old && !rules_grant(&before->allow, after, rule, part.services))
            return true;
    }
    return false;
}

/* rule_was_allowed() for just the part of the rule that lies at one of a secret's hosts. */
static bool was_allowed_at(const struct policy_comparison *comparison, const struct rule *rule,
                           const struct rule *host)
{
    struct rule part = *rule;

    if (rule_host_covers(rule, host)) {
        part.kind = host->kind;
        part.name = host->name;
        part.prefix = host->prefix;
    }
    for (size_t i = 0; i < rule->service_count; i++) {
        for (size_t j = 0; j < host->service_count; j++) {
            const struct service *allowed = &rule->services[i];
            struct service shared = host->services[j];

            if (shared.first_port < allowed->first_port)
                shared.first_port = allowed->first_port;
            if (shared.last_port > allowed->last_port)
                shared.last_port = allowed->last_port;
            part.services = &shared;
            part.service_count = 1;
            if (shared.first_port <= shared.last_port && service_covers(allowed, &shared) &&
                !rule_was_allowed(comparison->before->policy, comparison->after->policy, &part))
                return false;
        }
    }
    return true;
}

static bool names_cover(const char *const *outer, const char *const *inner,
                        bool (*contains)(const char *const *list, struct span text))
{
    TEXTS_FOREACH (name, texts_contain(outer, SPAN("*")) ? NULL : inner)
        if (!contains(outer, span_of(name)))
            return false;
    return true;
}

static bool places_cover(const struct binding *old, const struct binding *now)
{
    return names_cover(old->headers, now->headers, texts_contain_nocase) &&
           names_cover(old->query_keys, now->query_keys, texts_contain) &&
           names_cover(old->form_keys, now->form_keys, texts_contain) &&
           (old->in_path || !now->in_path) &&
           (!now->inject_header ||
            (span_is_nocase(span_of(old->inject_header), now->inject_header) &&
             span_is(span_of(old->inject_value), now->inject_value))) &&
           patterns_cover(old->aws_services, now->aws_services) &&
           patterns_cover(old->aws_regions, now->aws_regions);
}

static bool is_as_strict(enum misuse_action old, enum misuse_action now)
{
    static const int strictness[] = {
        [MISUSE_LOG] = 0, [MISUSE_BLOCK] = 1, [MISUSE_REVOKE] = 2, [MISUSE_KILL] = 3};

    return strictness[now] >= strictness[old];
}

static bool secret_was_allowed(const struct policy_comparison *comparison,
                               const struct secret_spec *spec)
{
    const struct sandbox *before = comparison->before;
    const struct binding *old = policy_binding(before->policy, spec->name);
    const struct binding *now = policy_binding(comparison->after->policy, spec->name);

    if (!old)
        return false;
    for (const struct rule *host = now->hosts.first; host; host = host->next)
        if (!rules_cover(&old->hosts, host))
            return false;
    for (const struct secret_spec *other = before->secrets;
         other < before->secrets + before->secret_count; other++)
        if (strcmp(other->name, spec->name) == 0 && other->ttl_s &&
            (!spec->ttl_s || spec->ttl_s > other->ttl_s))
            return false;
    return restriction_covers(old->methods, now->methods) &&
           restriction_covers(old->paths, now->paths) && places_cover(old, now) &&
           (now->exclusive || !old->exclusive) && is_as_strict(old->on_misuse, now->on_misuse);
}

static void compare_secrets(struct policy_comparison *comparison)
{
    const struct sandbox *after = comparison->after;

    for (size_t i = 0; i < after->secret_count; i++) {
        CLEANUP(buffer_free) struct buffer text = {0};

        if (secret_was_allowed(comparison, &after->secrets[i]))
            continue;
        describe_secret(after, &after->secrets[i], &text);
        comparison->arena->failed |= text.failed;
        add(comparison,
            (struct widening){
                .text = arena_printf(comparison->arena, "send the secret %s", buffer_text(&text)),
                .node = secret_node(after, after->secrets[i].name),
                .touches_host = true});
    }
}

static void compare_logins(struct policy_comparison *comparison)
{
    TEXTS_FOREACH (name, comparison->after->logins) {
        CLEANUP(buffer_free) struct buffer text = {0};

        if (texts_contain(comparison->before->logins, span_of(name)))
            continue;
        describe_login(comparison->after, name, &text);
        comparison->arena->failed |= text.failed;
        add(comparison,
            (struct widening){
                .text = arena_printf(comparison->arena, "use your login %s", buffer_text(&text)),
                .node = login_node(comparison->after, name),
                .touches_host = true});
    }
}

static bool any_overlaps(const struct rules *rules, const struct rule *rule)
{
    for (const struct rule *other = rules->first; other; other = other->next)
        if (rules_overlap(other, rule))
            return true;
    return false;
}

/* Without an exclusive secret, its hosts take anybody's key. */
static void compare_dropped_secrets(struct policy_comparison *comparison)
{
    const struct policy *after = comparison->after->policy;

    for (const struct binding *old = comparison->before->policy->bindings; old; old = old->next) {
        bool is_reached = after->observe;

        if (!old->exclusive || policy_binding(after, old->name))
            continue;
        for (const struct rule *host = old->hosts.first; host && !is_reached; host = host->next)
            is_reached = any_overlaps(&after->allow, host);
        if (is_reached)
            add(comparison, (struct widening){.text = arena_printf(
                                                  comparison->arena,
                                                  "send any key to the hosts of %s", old->name)});
    }
}

/* A secret that the rule lets be used in requests that were not allowed before, or NULL. */
static const char *secret_with_new_use(const struct policy_comparison *comparison,
                                       const struct rule *rule)
{
    const struct sandbox *after = comparison->after;

    for (const struct binding *binding = after->policy->bindings; binding; binding = binding->next)
        for (const struct rule *host = binding->hosts.first; host; host = host->next)
            if (host->node->file && rules_overlap(rule, host) &&
                !was_allowed_at(comparison, rule, host))
                return binding->name;
    return NULL;
}

static void compare_allow_rules(struct policy_comparison *comparison)
{
    const struct policy *after = comparison->after->policy;
    struct widening last = {0};

    for (const struct rule *rule = after->allow.first; rule; rule = rule->next) {
        if (rule_was_allowed(comparison->before->policy, after, rule))
            continue;

        const char *secret = secret_with_new_use(comparison, rule);
        struct widening found = {.text = NULL,
                                 .rule = rule,
                                 .node = rule->node,
                                 .touches_host = secret || reaches_host_network(rule)};

        /* A preset is named once. */
        if (found.node == last.node && found.touches_host <= last.touches_host)
            continue;
        if (reaches_host_network(rule))
            found.text =
                arena_printf(comparison->arena, "reach the private address of %s", rule->text);
        else if (secret)
            found.text =
                arena_printf(comparison->arena, "use %s in what '%s' allows", secret, rule->text);
        else
            found.text = arena_printf(comparison->arena, "reach %s", rule->text);
        add(comparison, last = found);
    }
}

static bool block_is_kept(const struct rules *blocks, const struct rule *old)
{
    for (const struct rule *rule = blocks->first; rule; rule = rule->next)
        if (rule->except && nodes_equal(rule->node, old->node))
            return true;
    return rules_cover(blocks, old);
}

/* An address rule also blocks the names that resolve into it. */
static bool may_block(const struct rule *block, const struct rule *rule)
{
    return (block->kind == HOST_ADDRESS && rule->kind != HOST_ADDRESS) ||
           rules_overlap(block, rule);
}

static void compare_block_rules(struct policy_comparison *comparison)
{
    const struct policy *after = comparison->after->policy;

    for (const struct rule *old = comparison->before->policy->block.first; old; old = old->next) {
        bool matters = after->observe;
        bool touches_host = any_overlaps(&after->bound_hosts, old);

        if (block_is_kept(&after->block, old))
            continue;
        for (const struct rule *rule = after->allow.first; rule; rule = rule->next) {
            /* A name in SNI or Host is blocked on a connection to a bare address too. */
            matters |= may_block(old, rule) || rule->kind == HOST_ADDRESS;
            touches_host |= may_block(old, rule) && reaches_host_network(rule);
        }
        if (matters)
            add(comparison,
                (struct widening){.text = arena_printf(comparison->arena,
                                                       "do without the block rule %s", old->text),
                                  .touches_host = touches_host});
    }
}

/* limits_cover() treats a limit that is not written as no limit, but `names` has a default. */
static bool allows_more_names(const struct policy *before, const struct policy *after,
                              const struct rule *rule)
{
    if (!rule_is_wildcard(rule) || (!rule->limits.names && !after->limits.names))
        return false;
    for (const struct rule *old = before->allow.first; old; old = old->next) {
        uint32_t max = policy_names_limit(before, old);

        if (max && policy_names_limit(after, rule) > max && rule_host_covers(old, rule) &&
            rule_host_covers(rule, old))
            return true;
    }
    return false;
}

static bool has_own_secret(const struct sandbox *sandbox)
{
    return (sandbox->secret_count && secret_node(sandbox, sandbox->secrets[0].name)->file) ||
           (sandbox->logins && login_node(sandbox, sandbox->logins[0])->file);
}

static void compare_settings(struct policy_comparison *comparison)
{
    const struct policy *before = comparison->before->policy;
    const struct policy *after = comparison->after->policy;
    bool has_secret = has_own_secret(comparison->after);
    struct limits spending = {.tokens = before->limits.tokens,
                              .requests = before->limits.requests,
                              .requests_period_s = before->limits.requests_period_s};

    if (after->observe && !before->observe)
        add(comparison,
            (struct widening){.text = "reach every public host, in any way (mode: observe)",
                              .touches_host = has_secret});
    if (!limits_cover(&before->limits, &after->limits))
        add(comparison,
            (struct widening){.text = "go beyond the limits",
                              .touches_host =
                                  has_secret && !limits_cover(&spending, &after->limits)});
    for (const struct rule *rule = after->allow.first; rule; rule = rule->next)
        if (allows_more_names(before, after, rule))
            add(comparison,
                (struct widening){.text = arena_printf(comparison->arena,
                                                       "look up more names under '%s'", rule->text),
                                  .rule = rule,
                                  .node = rule->node});
    if (after->inspection == INSPECT_NEEDED && before->inspection != INSPECT_NEEDED)
        add(comparison, (struct widening){.text = "have TLS relayed unopened (inspect: needed)"});
    for (const struct rule *rule = after->passthrough.first; rule; rule = rule->next)
        if (!rules_cover(&before->passthrough, rule))
            add(comparison,
                (struct widening){
                    .text = arena_printf(comparison->arena, "keep its own TLS with %s", rule->text),
                    .node = rule->node});
}

const struct widening *widenings_find(const struct sandbox *before, const struct sandbox *after,
                                      struct arena *arena)
{
    struct policy empty = {0};
    struct sandbox nothing = {.policy = &empty};
    struct widening *first = NULL;
    struct policy_comparison comparison = {
        .before = before ? before : &nothing, .after = after, .arena = arena, .end = &first};

    compare_secrets(&comparison);
    compare_logins(&comparison);
    compare_dropped_secrets(&comparison);
    compare_allow_rules(&comparison);
    compare_block_rules(&comparison);
    compare_settings(&comparison);
    return first;
}

/* Finds rules and secrets that are each well formed, but contradict one another. */
#include "base/text.h"
#include "policy/coverage.h"
#include "policy/files/sections.h"
#include "policy/login.h"
#include "policy/model_hosts.h"
#include "policy/path.h"

static const struct rule *passthrough_over(const struct policy *policy, const struct rule *rule)
{
    for (const struct rule *passthrough = policy->passthrough.first; passthrough;
         passthrough = passthrough->next)
        if (rule_host_covers(passthrough, rule) && rules_overlap(passthrough, rule))
            return passthrough;
    return NULL;
}

static struct result check_request_rules(const struct policy *policy, const struct rules *rules,
                                         struct error *err)
{
    for (const struct rule *rule = rules->first; rule; rule = rule->next) {
        const struct rule *passthrough = rule_is_about_requests(rule) || rule->limits.tokens
                                             ? passthrough_over(policy, rule)
                                             : NULL;

        if (passthrough)
            return node_error(passthrough->node, err,
                              "the rule '%s' needs this host's TLS opened, and "
                              "'passthrough' forbids that; remove one of them",
                              rule->text);
    }
    return RESULT_OK;
}

static bool limits_tokens_at(const struct policy *policy, const struct rule *passthrough)
{
    for (const struct rule *rule = policy->allow.first; rule; rule = rule->next)
        if (rule->limits.tokens && rules_overlap(rule, passthrough) && rule_has_model_host(rule))
            return true;
    return policy->limits.tokens;
}

static struct result check_token_limits(const struct policy *policy, struct error *err)
{
    for (const struct rule *passthrough = policy->passthrough.first; passthrough;
         passthrough = passthrough->next)
        if (rule_has_model_host(passthrough) && limits_tokens_at(policy, passthrough))
            return node_error(passthrough->node, err,
                              "the limit on tokens needs the TLS of model APIs opened, and "
                              "'passthrough' forbids that; remove one of them");
    return RESULT_OK;
}

static bool is_reachable(const struct policy *policy, const struct rule *host)
{
    struct destination destination = {.address = host->prefix.address,
                                      .port = host->services[0].first_port};

    span_to_string(span_of(host->name), destination.name, sizeof destination.name);
    if (host->kind == HOST_EXACT)
        return policy_decide_connection(policy, &destination).protocol == PROTOCOL_TLS;
    for (const struct rule *rule = policy->allow.first; rule; rule = rule->next)
        if (rules_overlap(rule, host))
            return true;
    return policy->observe;
}

static struct result check_binding(const struct policy *policy, const struct binding *binding,
                                   struct error *err)
{
    const struct rule *first = binding->hosts.first;
    struct span login = login_of_token(binding->name);
    bool reachable = false;

    for (const struct rule *host = first; host; host = host->next) {
        const struct rule *passthrough = passthrough_over(policy, host);

        if (passthrough)
            return node_error(passthrough->node, err,
                              "the %s '%.*s' needs this host's TLS opened, and "
                              "'passthrough' forbids that; remove one of them",
                              login.len ? "login" : "secret",
                              SPAN_FORMAT(login.len ? login : span_of(binding->name)));
        reachable |= is_reachable(policy, host);
    }
    /* An overlay has its own check, which its API may waive. */
    if (first && !reachable && !binding->is_from_overlay)
        return node_error(first->node, err,
                          "none of the hosts of the secret '%s' is allowed over "
                          "HTTPS; add \"%s\" to 'allow', or give --allow; for a sandbox that runs, "
                          "use 'keyweir allow'",
                          binding->name, first->text);
    return RESULT_OK;
}

static bool patterns_may_meet(const char *a, const char *b)
{
    CLEANUP(buffer_free) struct buffer wide_a = {0};
    CLEANUP(buffer_free) struct buffer wide_b = {0};

    replace_all(&wide_a, span_of(a), SPAN(ANY_SEGMENT), SPAN("*"));
    replace_all(&wide_b, span_of(b), SPAN(ANY_SEGMENT), SPAN("*"));
    return wide_a.failed || wide_b.failed ||
           patterns_overlap(buffer_span(&wide_a), buffer_span(&wide_b));
}

static bool lists_may_meet(const char *const *a, const char *const *b)
{
    TEXTS_FOREACH (one, a)
        TEXTS_FOREACH (other, b)
            if (patterns_may_meet(one, other))
                return true;
    return !a || !b;
}

static bool injections_collide(const struct binding *a, const struct binding *b)
{
    /* The API that made an overlay has settled the overlaps among its bindings. */
    if (!a->inject_header || !b->inject_header || (a->is_from_overlay && b->is_from_overlay) ||
        strcasecmp(a->inject_header, b->inject_header) != 0 ||
        !lists_may_meet(a->methods, b->methods) || !lists_may_meet(a->paths, b->paths))
        return false;
    for (const struct rule *one = a->hosts.first; one; one = one->next)
        for (const struct rule *other = b->hosts.first; other; other = other->next)
            if (rules_overlap(one, other))
                return true;
    return false;
}

struct result check_coherence(const struct policy *policy, struct error *err)
{
    size_t binding_count = 0;

    TRY(check_request_rules(policy, &policy->allow, err));
    TRY(check_request_rules(policy, &policy->block, err));
    TRY(check_token_limits(policy, err));
    for (const struct binding *binding = policy->bindings; binding; binding = binding->next) {
        if (++binding_count > BINDINGS_MAX)
            return error_usage(err, "a sandbox has at most %d secrets, and a login counts as three",
                               BINDINGS_MAX);
        TRY(check_binding(policy, binding, err));
        for (const struct binding *other = policy->bindings; other != binding; other = other->next)
            if (injections_collide(other, binding))
                return node_error(binding->hosts.first->node, err,
                                  "'%s' and '%s' would both "
                                  "inject %s into one request; give them different hosts, methods "
                                  "or paths",
                                  other->name, binding->name, binding->inject_header);
    }
    return RESULT_OK;
}

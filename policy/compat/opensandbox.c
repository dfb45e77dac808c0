/* Reads OpenSandbox's policy, and translates its ordered rules into `allow` and `block`. */
#include "policy/compat/opensandbox.h"

#include "policy/compat/rule_lists.h"
#include "policy/coverage.h"
#include "policy/ranges.h"
#include "policy/rule.h"

enum {
    TARGET_LEN_MAX = 1024
};

struct egress_target {
    bool is_allowed;
    bool is_valid;
    const char *text; /* canonical, for a name */
    struct rule rule;
};

static struct result read_action(const json_t *given, const char *key, const char **action,
                                 struct error *err)
{
    const json_t *value = json_object_get(given, key);
    struct span text = span_trim(span_of(json_string_value(value)));

    *action = span_is_nocase(text, "allow") ? "allow" : "deny";
    if ((value && !json_is_string(value) && !json_is_null(value)) ||
        (text.len && !span_is_nocase(text, *action)))
        return error_usage(err, "\"%s\" must be \"allow\" or \"deny\"", key);
    return RESULT_OK;
}

struct result opensandbox_read_rules(const json_t *given, json_t **rules, struct error *err)
{
    if (given && !json_is_array(given) && !json_is_null(given))
        return error_usage(err, "the rules must be a list of {\"action\", \"target\"}");
    if (!(*rules = json_array()))
        return error_no_memory(err);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *rule = json_array_get(given, i);
        struct span target = span_trim(span_of(json_string_value(json_object_get(rule, "target"))));
        const char *action;

        TRY(read_action(rule, "action", &action, err));
        if (target.len == 0 || target.len > TARGET_LEN_MAX)
            return error_usage(err, "rule %zu needs a \"target\": a name, an address or a range",
                               i + 1);
        if (json_array_append_new(*rules, json_pack("{s:s, s:s%}", "action", action, "target",
                                                    target.data, target.len)) < 0)
            return error_no_memory(err);
    }
    return RESULT_OK;
}

struct result opensandbox_read_policy(const json_t *given, json_t **policy, struct error *err)
{
    json_auto_t *rules = NULL;
    const char *action;

    if (given && !json_is_object(given) && !json_is_null(given))
        return error_usage(err, "a policy is an object with \"defaultAction\" and \"egress\"");
    TRY(read_action(given, "defaultAction", &action, err));
    TRY(opensandbox_read_rules(json_object_get(given, "egress"), &rules, err));
    *policy = json_pack("{s:s, s:O}", "defaultAction", action, "egress", rules);
    return *policy ? RESULT_OK : error_no_memory(err);
}

static bool allows(const json_t *object, const char *key)
{
    return span_is(span_of(json_string_value(json_object_get(object, key))), "allow");
}

static struct egress_target read_target(const json_t *given, struct arena *arena, json_t *losses)
{
    const char *text = json_string_value(json_object_get(given, "target"));
    struct egress_target target = {.is_allowed = allows(given, "action"), .is_valid = true};
    bool is_wildcard = span_starts_with(span_of(text), SPAN("*."));
    const char *fault = NULL;
    char name[NAME_SIZE];

    if (prefix_parse(span_of(text), &target.rule.prefix)) {
        target.rule.kind = HOST_ADDRESS;
        if (target.is_allowed && prefix_reach(target.rule.prefix) > REACH_PRIVATE)
            fault = "loopback, link-local, metadata and multicast addresses are never allowed";
    } else if (result_failed(
                   name_canonical(span_after(span_of(text), is_wildcard ? 2 : 0), name))) {
        fault = "it is no name, address or range, and so matches nothing";
    } else if (target.is_allowed && (!strcmp(name, "localhost") || !strcmp(name, HOST_INTERNAL))) {
        fault = "no rule of this kind reaches the host's loopback";
    } else {
        target.text = arena_printf(arena, "%s%s", is_wildcard ? "*." : "", name);
        target.rule.kind = is_wildcard ? HOST_BELOW : HOST_EXACT;
        target.rule.name = arena_printf(arena, "%s", name);
    }
    if (fault)
        json_array_append_new(losses,
                              json_sprintf("the rule for '%s' has no effect: %s", text, fault));
    target.is_valid = !fault;
    return target;
}

/* In keyweir `block` always wins, so a blocked wildcard must except the names that an earlier rule
 * allows. */
static void block_name(json_t *block, const struct egress_target *targets,
                       const struct egress_target *denied)
{
    json_auto_t *exceptions = json_array();

    for (const struct egress_target *earlier = targets; earlier < denied; earlier++)
        if (earlier->text && rule_host_covers(&earlier->rule, &denied->rule))
            return;
    for (const struct egress_target *earlier = targets;
         denied->rule.kind == HOST_BELOW && earlier < denied; earlier++)
        if (earlier->is_allowed && earlier->text && rule_host_covers(&denied->rule, &earlier->rule))
            json_array_append_new(exceptions, json_string(earlier->text));
    json_array_append_new(block,
                          json_array_size(exceptions)
                              ? json_pack("{s:s, s:O}", "host", denied->text, "except", exceptions)
                              : json_string(denied->text));
}

json_t *opensandbox_network(const json_t *policy, json_t *losses)
{
    static const struct traffic encrypted_dns = {.tcp = true, .udp = true, .ports = "853"};
    CLEANUP(arena_free) struct arena arena = {0};
    const json_t *rules = json_object_get(policy, "egress");
    struct egress_target *targets =
        arena_alloc(&arena, (json_array_size(rules) + 1) * sizeof *targets);
    json_auto_t *allow = json_array();
    json_auto_t *block = json_array();

    for (size_t i = 0; targets && i < json_array_size(rules); i++) {
        struct egress_target *target = &targets[i];

        *target = read_target(json_array_get(rules, i), &arena, losses);
        if (target->text && target->is_allowed)
            allow_host(allow, target->text, ALL_TRAFFIC);
        else if (target->text)
            block_name(block, targets, target);
        else if (target->is_valid)
            (target->is_allowed ? allow_range : block_range)(target->is_allowed ? allow : block,
                                                             target->rule.prefix, ALL_TRAFFIC);
    }
    if (allows(policy, "defaultAction"))
        allow_public(allow, ALL_TRAFFIC);
    if (json_array_size(allow)) {
        block_host(block, "0.0.0.0/0", encrypted_dns);
        block_host(block, "[::/0]", encrypted_dns);
        block_host(block, "*", encrypted_dns);
    }
    return arena.failed ? NULL : json_pack("{s:O, s:O}", "allow", allow, "block", block);
}

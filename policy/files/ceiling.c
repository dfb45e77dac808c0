/* Reads a `ceiling`, and holds a sandbox to it. */
#include "base/paths.h"
#include "policy/files/parts.h"
#include "policy/path.h"
#include "policy/ranges.h"

static struct result read_real_paths(struct reader *reader, const struct node *node,
                                     const char ***paths)
{
    const char **written = NULL;

    TRY(read_texts(reader, node, &written));
    TEXTS_FOREACH (text, written) {
        const char *path;

        TRY(resolve_path(reader, text, &path));

        struct path real;

        texts_add(reader->arena, paths,
                  arena_printf(reader->arena, "%s", realpath(path, real.text) ? real.text : path));
    }
    return RESULT_OK;
}

struct result read_ceiling(struct reader *reader, const struct node *node, struct ceiling *ceiling)
{
    ceiling->file = node->file;
    ceiling->limits_allow = node_get(node, "allow");
    ceiling->limits_secrets = node_get(node, "secrets");
    ceiling->limits_volumes = node_get(node, "volumes");
    TRY(read_keys(reader, node, "allow block secrets volumes", ""));
    TRY(read_real_paths(reader, node_get(node, "volumes"), &ceiling->volumes));
    TRY(read_rules(reader, node_get(node, "allow"), USE_ALLOW, &ceiling->allow));
    TRY(read_rules(reader, node_get(node, "block"), USE_BLOCK, &ceiling->block));
    return read_texts(reader, node_get(node, "secrets"), &ceiling->secrets);
}

/* A `*` in an inner pattern is matched as a character, which only an outer `*` can do. */
static bool patterns_cover(const char *const *outer, const char *const *inner)
{
    TEXTS_FOREACH (wanted, inner) {
        bool covered = false;

        TEXTS_FOREACH (granted, outer)
            covered |= pattern_matches(span_of(granted), span_of(wanted));
        if (!covered)
            return false;
    }
    return true;
}

/* Where no list means no restriction. */
static bool restriction_covers(const char *const *outer, const char *const *inner)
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
    if (outer->repository)
        return inner->repository &&
               pattern_matches(span_of(outer->repository), span_of(inner->repository)) &&
               patterns_cover(outer->push, inner->push);
    return restriction_covers(outer->methods, inner->methods) &&
           restriction_covers(outer->paths, inner->paths);
}

static bool has_git_rule(const struct rules *rules, const struct rule *host, bool covering)
{
    for (const struct rule *rule = rules->first; rule; rule = rule->next)
        if (rule->repository && rules_overlap(rule, host) &&
            (!covering || rule_host_covers(rule, host)))
            return true;
    return false;
}

static bool is_granted(const struct ceiling *ceiling, const struct policy *policy,
                       const struct rule *rule, const struct service *service)
{
    /* Where the ceiling has git rules they alone decide pushes, so the sandbox's must too. */
    bool git_alone = has_git_rule(&ceiling->allow, rule, false);

    if (git_alone && !rule->repository && rule_has_method(rule, "POST") &&
        !has_git_rule(&policy->allow, rule, true))
        return false;
    for (const struct rule *outer = ceiling->allow.first; outer; outer = outer->next)
        if (rule_covers(outer, rule, service) &&
            (rule_reaches_private(outer) || !rule_reaches_private(rule)) &&
            !(git_alone && rule->push && !outer->repository))
            return true;
    return false;
}

static struct result check_network(const struct ceiling *ceiling, const struct sandbox *sandbox,
                                   struct error *err)
{
    const struct policy *policy = sandbox->policy;

    if (policy->observe)
        return node_error(node_get(node_get(sandbox->node, "network"), "mode"), err,
                          "'observe' would go beyond the ceiling in %s; use 'enforce'",
                          ceiling->file);
    for (const struct rule *rule = policy->allow.first; rule; rule = rule->next)
        for (size_t i = 0; i < rule->service_count; i++)
            if (!is_granted(ceiling, policy, rule, &rule->services[i]))
                return node_error(rule->node, err,
                                  "'%s' allows more than the ceiling in %s; "
                                  "narrow it, or ask the host's administrator",
                                  rule->text, ceiling->file);
    return RESULT_OK;
}

static struct result check_volume(const struct ceiling *ceiling, const struct volume *volume,
                                  struct error *err)
{
    /* A path that does not exist yet has kept its "..". */
    TEXTS_FOREACH (folder, strstr(volume->source, "/../") ? NULL : ceiling->volumes)
        if (path_within(volume->source, folder))
            return RESULT_OK;
    return node_error(volume->node, err,
                      "%s lies outside the folders that the ceiling in %s allows as volumes; move "
                      "it, or ask the host's administrator",
                      volume->node->text, ceiling->file);
}

bool ceiling_grants_secret(const struct ceiling *ceiling, const struct secret_spec *secret)
{
    bool is_entry = secret->from.source == SECRET_FROM_VAULT;

    return secret->is_granted &&
           texts_contain(ceiling->secrets,
                         span_of(is_entry ? secret->from.location : secret->name));
}

struct result apply_ceiling(const struct ceiling *ceiling, struct sandbox *sandbox,
                            struct error *err)
{
    struct policy *policy = sandbox->policy;

    if (ceiling->limits_allow)
        TRY(check_network(ceiling, sandbox, err));
    for (size_t i = 0; ceiling->limits_secrets && i < sandbox->secret_count; i++) {
        const struct secret_spec *secret = &sandbox->secrets[i];

        if (!secret->is_given && !ceiling_grants_secret(ceiling, secret))
            return node_error(policy_binding(policy, secret->name)->hosts.first->node, err,
                              "the ceiling in %s allows only the secrets that it lists, each with "
                              "its usual hosts and source; remove '%s', or ask the host's "
                              "administrator",
                              ceiling->file, secret->name);
    }
    for (size_t i = 0; ceiling->limits_volumes && i < sandbox->machine.volume_count; i++)
        TRY(check_volume(ceiling, &sandbox->machine.volumes[i], err));
    if (result_failed(rules_add_copies(&policy->block, &ceiling->block, &policy->arena)))
        return error_no_memory(err);
    return RESULT_OK;
}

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
    ceiling->limits_volumes = ceiling->limits_image = node_get(node, "volumes");
    TRY(read_keys(reader, node, "allow block secrets volumes", ""));
    TRY(read_real_paths(reader, node_get(node, "volumes"), &ceiling->volumes));
    TRY(read_rules(reader, node_get(node, "allow"), USE_ALLOW, &ceiling->allow));
    TRY(read_rules(reader, node_get(node, "block"), USE_BLOCK, &ceiling->block));
    return read_texts(reader, node_get(node, "secrets"), &ceiling->secrets);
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
            if (!rules_grant(&ceiling->allow, policy, rule, &rule->services[i]))
                return node_error(rule->node, err,
                                  "'%s' allows more than the ceiling in %s; "
                                  "narrow it, or ask the host's administrator",
                                  rule->text, ceiling->file);
    return RESULT_OK;
}

static struct result check_folder(const struct ceiling *ceiling, const char *path,
                                  const struct node *node, struct error *err)
{
    struct path real;

    if (realpath(path, real.text))
        path = real.text;
    /* A path that does not exist yet has kept its "..". */
    TEXTS_FOREACH (folder, strstr(path, "/../") ? NULL : ceiling->volumes)
        if (path_within(path, folder))
            return RESULT_OK;
    return node_error(node, err,
                      "%s lies outside the folders that the ceiling in %s allows as volumes; move "
                      "it, or ask the host's administrator",
                      node->text, ceiling->file);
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
    const struct machine_spec *machine = &sandbox->machine;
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
    for (size_t i = 0; ceiling->limits_volumes && i < machine->volume_count; i++)
        TRY(check_folder(ceiling, machine->volumes[i].source, machine->volumes[i].node, err));
    if (ceiling->limits_image && machine->image.kind == IMAGE_LOCAL)
        TRY(check_folder(ceiling, machine->image.path, machine->image.node, err));
    if (result_failed(rules_add_copies(&policy->block, &ceiling->block, &policy->arena)))
        return error_no_memory(err);
    return RESULT_OK;
}

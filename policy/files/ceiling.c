/* Reads a `ceiling`, and refuses a sandbox that exceeds it. */
#include "base/paths.h"
#include "policy/coverage.h"
#include "policy/files/logins.h"
#include "policy/files/sections.h"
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
    TRY(read_keys(reader, node, "allow block secrets volumes"));
    TRY(read_real_paths(reader, node_get(node, "volumes"), &ceiling->volumes));
    TRY(read_rules(reader, node_get(node, "allow"), USE_ALLOW, &ceiling->allow));
    TRY(read_rules(reader, node_get(node, "block"), USE_BLOCK, &ceiling->block));
    return read_texts(reader, node_get(node, "secrets"), &ceiling->secrets);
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

bool ceiling_grants_folder(const struct ceiling *ceiling, const char *path)
{
    /* A path that does not exist yet has kept its "..". */
    TEXTS_FOREACH (folder, strstr(path, "/../") ? NULL : ceiling->volumes)
        if (path_within(path, folder))
            return true;
    return false;
}

static struct result check_folder(const struct ceiling *ceiling, const char *path,
                                  const struct node *node, struct error *err)
{
    struct path real;

    if (ceiling_grants_folder(ceiling, realpath(path, real.text) ? real.text : path))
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
    TEXTS_FOREACH (name, ceiling->limits_secrets ? sandbox->logins : NULL)
        if (!texts_contain(ceiling->secrets, span_of(token_name(name, TOKEN_ACCESS).text)))
            return node_error(login_node(sandbox, name), err,
                              "the ceiling in %s does not list \"" LOGIN_PREFIX "%s\" under "
                              "'secrets'; remove that login, or ask the host's administrator",
                              ceiling->file, name);
    for (size_t i = 0; ceiling->limits_volumes && i < machine->volume_count; i++)
        TRY(check_folder(ceiling, machine->volumes[i].source, machine->volumes[i].node, err));
    if (ceiling->limits_image && machine->image.kind == IMAGE_LOCAL)
        TRY(check_folder(ceiling, machine->image.path, machine->image.node, err));
    if (result_failed(rules_add_copies(&policy->block, &ceiling->block, &policy->arena)))
        return error_no_memory(err);
    return RESULT_OK;
}

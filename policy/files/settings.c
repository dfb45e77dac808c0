/* Reads the keys of one sandbox. */
#include <libgen.h>

#include "base/text.h"
#include "policy/files/agent.h"
#include "policy/files/logins.h"
#include "policy/files/sections.h"

enum {
    SANDBOX_NAME_MAX = 63
};

static struct result read_name(const struct node *key, struct sandbox *sandbox, struct error *err)
{
    if (!is_plain_name(key->text, SANDBOX_NAME_MAX))
        return node_error(key, err, "a sandbox's name has " PLAIN_NAME_RULE, SANDBOX_NAME_MAX);
    sandbox->name = arena_printf(&sandbox->arena, "%s", key->text);
    return RESULT_OK;
}

static struct result read_process(struct reader *reader, struct sandbox *sandbox)
{
    const struct node *node = sandbox->node;
    const struct node *command = node_get(node, "command");

    if (command && command->kind == NODE_TEXT && strpbrk(command->text, " \n")) {
        texts_add(reader->arena, &sandbox->command, "/bin/sh");
        texts_add(reader->arena, &sandbox->command, "-c");
    }
    TRY(read_texts(reader, command, &sandbox->command));
    return read_env(reader, node_get(node, "env"), sandbox);
}

static struct result read_network(struct reader *reader, const struct node *network,
                                  struct policy *policy)
{
    unsigned mode = 0;
    unsigned is_all = true;

    TRY(read_keys(reader, network, "allow block mode inspect passthrough limits"));
    TRY(read_choice(reader, node_get(network, "mode"), "enforce observe", &mode));
    TRY(read_choice(reader, node_get(network, "inspect"), "needed all", &is_all));
    policy->observe = mode;
    if (node_get(network, "inspect"))
        policy->inspection = is_all ? INSPECT_ALL : INSPECT_NEEDED;
    TRY(read_rules(reader, node_get(network, "allow"), USE_ALLOW, &policy->allow));
    TRY(read_rules(reader, node_get(network, "block"), USE_BLOCK, &policy->block));
    TRY(read_rules(reader, node_get(network, "passthrough"), USE_HOSTS, &policy->passthrough));
    return read_limits(reader, node_get(network, "limits"), &policy->limits);
}

static struct result read_policy(const struct sandbox_request *request, struct reader *reader,
                                 const struct host_config *config, struct sandbox *sandbox)
{
    TRY(read_network(reader, node_get(sandbox->node, "network"), sandbox->policy));
    TRY(read_secrets(reader, node_get(sandbox->node, "secrets"), config, sandbox));
    TRY(read_logins(reader, node_get(sandbox->node, "logins"), sandbox));
    return read_policy_options(request, reader, config, sandbox);
}

static struct result begin_policy(const struct host_config *config, struct sandbox *sandbox,
                                  struct error *err)
{
    struct policy *policy = sandbox->policy = policy_new();

    if (!policy)
        return error_no_memory(err);
    memcpy(policy->stand_ins, config->stand_ins, sizeof policy->stand_ins);
    policy->public_ranges = config->public_ranges;
    policy->public_range_count = config->public_range_count;
    return RESULT_OK;
}

struct result sandbox_load_rules(struct span rules, const struct host_config *config,
                                 struct sandbox *sandbox, struct error *err)
{
    TRY(begin_policy(config, sandbox, err));
    TRY(document_parse("rules", rules, &sandbox->arena, &sandbox->node, err));

    struct reader reader = {.arena = &sandbox->policy->arena, .folder = ".", .err = err};

    TRY(read_keys(&reader, sandbox->node, "network secrets logins"));
    TRY(read_policy(&(struct sandbox_request){0}, &reader, config, sandbox));
    return sandbox->arena.failed || reader.arena->failed ? error_no_memory(err) : RESULT_OK;
}

bool sandbox_rules_fit(const struct host_config *config, const char *rules, struct sandbox *sandbox)
{
    struct error ignored;

    if (result_failed(sandbox_load_rules(span_of(rules), config, sandbox, &ignored)))
        return false;
    for (size_t i = 0; i < config->ceiling_count; i++)
        if (result_failed(apply_ceiling(&config->ceilings[i], sandbox, &ignored)))
            return false;
    return true;
}

struct result read_settings(const struct sandbox_request *request, const struct sandboxfile *file,
                            const struct host_config *config, struct sandbox *sandbox,
                            struct error *err)
{
    TRY(begin_policy(config, sandbox, err));

    struct policy *policy = sandbox->policy;
    struct reader reader = {.arena = &sandbox->arena, .folder = file->folder, .err = err};
    struct reader policy_reader = {.arena = &policy->arena, .folder = file->folder, .err = err};

    sandbox->file = file->path;
    sandbox->name = "default";
    if (sandbox->node)
        TRY(read_name(sandbox->node->key, sandbox, err));
    TRY(read_keys(
        &reader, sandbox->node,
        "agent image setup cpus memory disk persist user workdir env volumes ports entrypoint "
        "command timeout idle_timeout disk_rate network_rate hide expose network secrets logins"));
    TRY(read_agent(request, file, &reader, sandbox));
    TRY(read_policy(request, &policy_reader, config, sandbox));
    TRY(check_rules_are_meant(&reader, &policy->allow, USE_ALLOW));
    TRY(check_rules_are_meant(&reader, &policy->block, USE_BLOCK));
    TRY(add_agent_policy(&policy_reader, config, sandbox));
    if (request->amend)
        TRY(request->amend(policy, request->context, err));
    TRY(read_machine(&reader, sandbox->node, &sandbox->machine));
    TRY(add_agent_machine(request, &reader, config, sandbox));
    TRY(read_machine_options(request, sandbox, err));
    TRY(read_setup(&reader, request->allow, sandbox));
    TRY(add_agent_workspace(request, &reader, sandbox));
    add_agent_command(request, sandbox);
    add_implied_volumes(request, config, sandbox);
    TRY(read_process(&reader, sandbox));
    TRY(read_env_options(request, sandbox, err));
    TRY(read_covers(&reader, !request->tenant, sandbox));
    return sandbox->arena.failed || policy->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result sandbox_read_as_written(const char *path, const struct host_config *config,
                                      struct sandbox *sandbox, struct error *err)
{
    char *copy = arena_string(&sandbox->arena, span_of(path));

    if (!copy)
        return error_no_memory(err);
    return read_settings(&(struct sandbox_request){0},
                         &(struct sandboxfile){.path = path, .folder = dirname(copy)}, config,
                         sandbox, err);
}

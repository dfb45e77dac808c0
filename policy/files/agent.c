/* Finds a sandbox's agent, and adds its command, variables, rules and keys. */
#include "policy/files/agent.h"

#include "base/paths.h"
#include "base/text.h"
#include "policy/files/logins.h"
#include "policy/files/sections.h"
#include "policy/project.h"

enum {
    VERSION_LEN_MAX = 64
};

/* NAME of NAME@VERSION. */
static struct span name_in(const char *text)
{
    struct span rest = span_of(text);

    return span_split(&rest, '@');
}

static bool runs_agent(const struct node *sandbox, const char *wanted)
{
    const struct node *agent = node_get(sandbox, "agent");

    return agent && agent->kind == NODE_TEXT &&
           (!*wanted || span_equal_nocase(name_in(agent->text), name_in(wanted)));
}

struct result agent_choose_sandbox(const struct sandboxfile *file, const char *wanted,
                                   struct sandbox *sandbox, struct error *err)
{
    size_t count = 0;

    if (!file->sandboxes)
        return RESULT_OK;
    if (runs_agent(node_get(file->sandboxes, wanted), "")) {
        sandbox->node = node_get(file->sandboxes, wanted);
        return RESULT_OK;
    }
    /* A file's only sandbox serves any agent, so that what it hides and blocks still holds. */
    sandbox->node = file->sandboxes->children;
    NODES_FOREACH (each, file->sandboxes)
        if (runs_agent(each, wanted) && ++count)
            sandbox->node = each;
    if (count == 1 || !file->sandboxes->children->next)
        return RESULT_OK;
    return error_usage(err,
                       "%s has several sandboxes; give --sandbox with one of: %s, or --no-file for "
                       "none of them",
                       file->path, keys_of(&sandbox->arena, file->sandboxes));
}

/* `keyweir agent NAME` may name the sandbox, whose own `agent` then counts. So does the file's
 * version of the same agent. */
static bool is_named_by_file(const struct sandbox_request *request, const struct sandbox *sandbox)
{
    const char *wanted = request->agent;

    return !wanted || !*wanted ||
           (runs_agent(sandbox->node, "") && strcmp(wanted, sandbox->name) == 0) ||
           (runs_agent(sandbox->node, wanted) && !strchr(wanted, '@'));
}

struct result agent_find(struct reader *reader, const char *text, struct agent_spec *agent)
{
    struct arena *arena = reader->arena;
    const char *version = strchr(text, '@');
    struct agent_table table;

    TRY(agent_table_load(arena, &table, reader->err));

    const char *names = keys_of(arena, table.agents);

    if (!*text)
        return error_usage(reader->err,
                           "name an agent, as in 'keyweir agent claude'; there are: %s", names);
    agent->common = table.common;
    agent->entry = node_get(table.agents, lowered(reader, name_in(text)).data);
    if (!agent->entry)
        return error_usage(reader->err, "keyweir knows no agent '%.64s'; there are: %s%s", text,
                           names, nearest_word(arena, text, names));
    agent->name = agent->entry->key->text;
    agent->title = node_get(agent->entry, "title")->text;
    agent->version = version ? version + 1 : node_get(agent->entry, "version")->text;
    if (!is_plain_name(agent->version, VERSION_LEN_MAX))
        return error_usage(reader->err, "write an agent's version as in %s@%s, or %s@latest",
                           agent->name, node_get(agent->entry, "version")->text, agent->name);
    return RESULT_OK;
}

/* The repository that the user starts it in, even with a file from elsewhere. Else the file's. */
static struct result find_project(const struct sandbox_request *request, struct reader *reader,
                                  const struct sandbox *sandbox, struct agent_spec *agent)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct arena *arena = reader->arena;

    if (!here)
        return error_errno(reader->err, "cannot tell the current folder");

    const char *own = project_folder_of(arena, arena_printf(arena, "%s", here));
    bool is_repository = access(arena_printf(arena, "%s/.git", own), F_OK) == 0;
    bool is_files =
        sandbox->file && !folder_holds_home(reader->folder) &&
        (!request->starts_sandbox || (!is_repository && path_within(own, reader->folder)));

    agent->project =
        is_files ? project_folder_of(arena, arena_printf(arena, "%s", reader->folder)) : own;
    agent->project_in_sandbox = agent->project;
    return RESULT_OK;
}

/* A sandbox that was picked from several, without being the agent's own, counts as well. */
static bool has_other_sandboxes(const struct sandboxfile *file, const struct sandbox *sandbox)
{
    if (!file->sandboxes)
        return false;
    NODES_FOREACH (other, file->sandboxes)
        if (other != sandbox->node && (runs_agent(other, sandbox->agent->name) ||
                                       !runs_agent(sandbox->node, sandbox->agent->name)))
            return true;
    return false;
}

struct result read_agent(const struct sandbox_request *request, const struct sandboxfile *file,
                         struct reader *reader, struct sandbox *sandbox)
{
    const struct node *node = node_get(sandbox->node, "agent");
    const char *text = "";

    if (!node_is_set(node) && !request->agent)
        return RESULT_OK;

    struct agent_spec *agent = sandbox->agent = arena_alloc(reader->arena, sizeof *agent);

    if (!agent)
        return error_no_memory(reader->err);
    TRY(read_text(reader, node, &text));
    if (node_is_set(node) && is_named_by_file(request, sandbox)) {
        agent->node = node;
        TRY(node_locate_error(node, agent_find(reader, text, agent), reader->err));
    } else {
        TRY(agent_find(reader, request->agent, agent));
    }
    if (request->tenant)
        return error_usage(reader->err,
                           "'agent' uses this host's own keys, login and settings, so a tenant "
                           "cannot have it; install the agent with 'setup', and list its key under "
                           "'secrets'");
    if (!sandbox->node)
        sandbox->name = agent->name;
    agent->has_other_sandboxes = has_other_sandboxes(file, sandbox);
    if (request->agent_extras)
        agent->extras = *request->agent_extras;
    return find_project(request, reader, sandbox, agent);
}

struct result add_agent_policy(struct reader *reader, const struct host_config *config,
                               struct sandbox *sandbox)
{
    const struct agent_spec *agent = sandbox->agent;
    struct sandbox_request implied = {0};

    if (!agent)
        return RESULT_OK;
    TRY(read_texts(reader, node_get(agent->entry, "allow"), &implied.allow));
    TEXTS_FOREACH (rule, agent->extras.rules)
        texts_add(reader->arena, &implied.allow, rule);
    TEXTS_FOREACH (login, agent->extras.logins) {
        const struct node *item = node_of_text(reader->arena, login);

        if (!item)
            return error_no_memory(reader->err);
        TRY(read_logins(reader, item, sandbox));
    }
    TEXTS_FOREACH (login, agent->extras.forbidden_logins)
        TRY(block_login(reader, login, sandbox));
    implied.secrets = agent->extras.secrets;
    return read_policy_options(&implied, reader, config, sandbox);
}

/* `settings` is the agent's entry, or the part of it for microVMs. */
static void add_arguments_and_env(struct arena *arena, const struct node *settings,
                                  struct agent_spec *agent)
{
    CLEANUP(buffer_free) struct buffer project = {0};
    const struct node *env = node_get(settings, "env");

    agent_add_escaped(&project, span_of(agent->project_in_sandbox));
    ITEMS_FOREACH (argument, node_get(settings, "arguments")) {
        CLEANUP(buffer_free) struct buffer word = {0};

        replace_all(&word, span_of(argument->text), SPAN("{PROJECT}"), buffer_span(&project));
        texts_add(arena, &agent->command, arena_printf(arena, "%s", buffer_text(&word)));
        arena->failed |= word.failed || project.failed;
    }
    for (const struct node *variable = env ? env->children : NULL; variable;
         variable = variable->next)
        texts_add(arena, &agent->env,
                  arena_printf(arena, "%s=%s", variable->key->text, variable->text));
}

void add_agent_command(const struct sandbox_request *request, struct sandbox *sandbox)
{
    struct agent_spec *agent = sandbox->agent;

    if (!agent)
        return;
    texts_add(&sandbox->arena, &agent->command, node_get(agent->entry, "program")->text);
    add_arguments_and_env(&sandbox->arena, agent->entry, agent);
    if (!request->runs_on_host)
        add_arguments_and_env(&sandbox->arena, node_get(agent->entry, "in_microvm"), agent);
}

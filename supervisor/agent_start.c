/* The steps of a start that only a sandbox with an agent takes, and a project's placeholders. */
#include "base/folders.h"
#include "policy/files/values.h"
#include "supervisor/agent/home.h"
#include "supervisor/project.h"
#include "supervisor/supervisor_private.h"
#include "vault/logins/store.h"

struct result supervisor_settle_placeholders(struct supervisor *supervisor, struct error *err)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct spec *spec = supervisor->spec;
    const char *seed;

    /* Another runner's sandbox and a tenant's belong to no project on this host. */
    if (!spec->sandbox->secret_count || supervisor->mode->is_foreign ||
        spec->launch->request.tenant)
        return RESULT_OK;
    TRY(project_seed(spec, &scratch, &seed, err));
    return secret_store_derive_placeholders(supervisor->secrets, seed, err);
}

/* A forge's token is no way to a model. */
static bool may_reach_a_model(const struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (!sandbox->secrets[i].git_user)
            return true;

    TEXTS_FOREACH (login, sandbox->logins)
        if (login_is_stored(login))
            return true;
    return false;
}

static bool needs_no_key(const struct agent_spec *agent, char *const *arguments)
{
    ITEMS_FOREACH (word, node_get(agent->entry, "keyless"))
        if (arguments[0] && strcmp(arguments[0], word->text) == 0)
            return true;
    return false;
}

struct result supervisor_check_agent(const struct supervisor *supervisor, struct error *err)
{
    const struct launch *launch = supervisor->launch;
    const struct sandbox_request *request = &launch->request;
    const struct sandbox *sandbox = supervisor->spec->sandbox;
    const struct agent_spec *agent = sandbox->agent;
    struct path program;

    if (!agent)
        return RESULT_OK;
    if (supervisor->mode->is_foreign)
        return error_usage(err, "keyweir cannot put an agent into another runner's sandbox; remove "
                                "'agent', and list the agent's preset and key instead");

    bool starts_agent = request->agent || (!launch->command[0] && !sandbox->command);

    if (!starts_agent)
        return RESULT_OK;
    if (!supervisor->mode->has_guest && !path_find_program(agent->command[0], &program))
        return error_usage(err,
                           "%s is not installed on this host; run 'npm install --global %s', or "
                           "leave out --host to have it installed in a microVM",
                           agent->title, node_get(agent->entry, "package")->text);
    if (may_reach_a_model(sandbox) || needs_no_key(agent, launch->command))
        return RESULT_OK;

    const struct node *help = node_get(agent->entry, "help");
    bool has_terminal = isatty(STDIN_FILENO) && !launch->detach;
    const struct node *inside = has_terminal ? node_get(help, "login_inside") : NULL;
    const struct node *login = !sandbox->logins ? NULL : inside ? inside : node_get(help, "login");

    error_usage(err, "%s has no key and no login. Export %s, which you get at %s%s%s", agent->title,
                node_first(node_get(agent->entry, "keys"))->text, node_get(help, "key")->text,
                login ? "; or log in: " : "", login ? login->text : "");
    /* The user may log in now, or may have set up a model that needs no key. */
    if (has_terminal || node_get(sandbox->node, "network") || request->allow) {
        notice("%s", err->text);
        return RESULT_OK;
    }
    return RESULT_FAILED;
}

/* Agents end with a command of their own for this, which would run them without a sandbox. */
void supervisor_advise_on_resuming(const struct supervisor *supervisor)
{
    const struct launch *launch = supervisor->launch;
    const struct agent_spec *agent = supervisor->spec->sandbox->agent;

    if (launch->request.agent && !launch->detach && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
        !needs_no_key(agent, launch->command))
        notice("to resume in the sandbox, repeat your keyweir command with: -- %s",
               node_get(node_get(agent->entry, "help"), "resume")->text);
}

struct result supervisor_furnish_agent(struct supervisor *supervisor, struct error *err)
{
    const struct sandbox *sandbox = supervisor->spec->sandbox;
    const char **hidden = NULL;
    struct path state;

    if (!sandbox->agent)
        return RESULT_OK;
    TRY(folder_path(FOLDER_STATE, "", &state, err));
    texts_add(&supervisor->arena, &hidden, state.text);
    TEXTS_FOREACH (path, sandbox->hide)
        texts_add(&supervisor->arena, &hidden, path);
    TEXTS_FOREACH (path, secret_store_places(supervisor->secrets, SECRET_FROM_FILE))
        texts_add(&supervisor->arena, &hidden, path);
    if (supervisor->arena.failed)
        return error_no_memory(err);
    return agent_add_home_files(
        &(struct agent_home_setup){.sandbox = sandbox,
                                   .leases = supervisor_leases(supervisor),
                                   .hidden = hidden,
                                   .user_namespace = supervisor->link.namespace[NAMESPACE_USER],
                                   .runs_on_host = !supervisor->mode->has_guest},
        &supervisor->home_files.list, err);
}

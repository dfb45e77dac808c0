/* Builds a sandbox's environment: the inherited variables, the CA bundle's path, the Sandboxfile's
 * `env`, -e, and the placeholders. A later variable replaces an earlier one of the same name. */
#include "supervisor/environment.h"

#include "supervisor/agent/terminal.h"
#include "supervisor/trust.h"

struct variables {
    struct arena *arena;
    const char **list;
};

static struct span name_of(const char *variable)
{
    return span_bytes(variable, strcspn(variable, "="));
}

static const char **find(const struct variables *variables, struct span name)
{
    for (const char **at = variables->list; at && *at; at++)
        if (span_equal(name_of(*at), name))
            return at;
    return NULL;
}

static void put(struct variables *variables, const char *variable)
{
    const char **existing = find(variables, name_of(variable));

    if (existing)
        *existing = variable;
    else
        texts_add(variables->arena, &variables->list, variable);
}

static void set(struct variables *variables, const char *name, const char *value)
{
    put(variables, arena_printf(variables->arena, "%s=%s", name, value));
}

const char *environment_conceal(struct supervisor *supervisor, const char *text)
{
    CLEANUP(buffer_free) struct buffer concealed = {0};

    leases_conceal(supervisor_leases(supervisor), span_of(text), &concealed);

    const char *kept = arena_printf(supervisor_arena(supervisor), "%s", buffer_text(&concealed));

    supervisor_arena(supervisor)->failed |= concealed.failed;
    return kept;
}

static void add_git_setting(struct variables *variables, const char *key, const char *value)
{
    const char **counter = find(variables, SPAN("GIT_CONFIG_COUNT"));
    struct arena *arena = variables->arena;
    uint64_t count = 0;

    if (counter)
        span_to_number(span_of(strchr(*counter, '=') + 1), UINT16_MAX, &count);
    set(variables, arena_printf(arena, "GIT_CONFIG_KEY_%u", (unsigned)count), key);
    set(variables, arena_printf(arena, "GIT_CONFIG_VALUE_%u", (unsigned)count), value);
    set(variables, "GIT_CONFIG_COUNT", arena_printf(arena, "%u", (unsigned)count + 1));
}

/* git reads no token from a variable, so it gets a credential helper. SSH cannot carry a
 * placeholder, so SSH remotes are rewritten to HTTPS. */
static void configure_git(struct variables *variables, const struct secret_spec *secret,
                          const char *host)
{
    struct arena *arena = variables->arena;
    const char *helper = arena_printf(arena, "credential.https://%s.helper", host);
    const char *rewrite = arena_printf(arena, "url.https://%s/.insteadOf", host);

    add_git_setting(variables, helper, ""); /* an empty value drops the user's own helpers */
    add_git_setting(variables, helper,
                    arena_printf(arena, "!f() { echo username=%s; echo \"password=$%s\"; }; f",
                                 secret->git_user, secret->name));
    add_git_setting(variables, rewrite, arena_printf(arena, "git@%s:", host));
    add_git_setting(variables, rewrite, arena_printf(arena, "ssh://git@%s/", host));
}

void environment_add_secret(const struct supervisor *supervisor, const char *secret_name,
                            const char *placeholder, struct arena *arena, const char ***env)
{
    const struct secret_spec *secret =
        secret_store_spec(supervisor_secrets(supervisor), secret_name);
    struct variables variables = {.arena = arena, .list = *env};

    /* A secret's alias must not replace the variable of another secret with that name. */
    TEXTS_FOREACH (name, placeholder ? secret->variables : NULL)
        if (name == secret->name || !secret_store_spec(supervisor_secrets(supervisor), name))
            set(&variables, name, placeholder);
    TEXTS_FOREACH (host, secret->git_hosts)
        configure_git(&variables, secret, host);
    *env = variables.list;
}

static void add_agents_variables(struct supervisor *supervisor, struct variables *variables)
{
    const struct agent_spec *agent = supervisor_spec(supervisor)->sandbox->agent;
    const char **terminal = NULL;

    terminal_add_variables(variables->arena, &terminal);
    TEXTS_FOREACH (variable, terminal)
        put(variables, environment_conceal(supervisor, variable));
    TEXTS_FOREACH (variable, agent->env)
        put(variables, variable);
}

/* SSH is not allowed, so the project's remotes are reached by HTTPS. */
static void rewrite_ssh_remotes(const struct agent_spec *agent, struct variables *variables)
{
    for (const char *const *pair = agent->extras.git_rewrites; pair && *pair; pair += 2)
        add_git_setting(variables, arena_printf(variables->arena, "url.%s.insteadOf", pair[1]),
                        pair[0]);
}

struct result environment_make(struct supervisor *supervisor, const char *const *inherited,
                               const char *bundle, const char ***env, struct error *err)
{
    const struct sandbox *sandbox = supervisor_spec(supervisor)->sandbox;
    struct arena *arena = supervisor_arena(supervisor);
    struct variables variables = {.arena = arena};

    TEXTS_FOREACH (variable, inherited)
        put(&variables, environment_conceal(supervisor, variable));
    TEXTS_FOREACH (name, trust_variables)
        set(&variables, name, bundle);
    if (sandbox->agent)
        add_agents_variables(supervisor, &variables);
    TEXTS_FOREACH (variable, sandbox->env)
        put(&variables, environment_conceal(supervisor, variable));
    TEXTS_FOREACH (variable, sandbox->option_env)
        put(&variables, environment_conceal(supervisor, variable));
    if (sandbox->agent)
        rewrite_ssh_remotes(sandbox->agent, &variables);
    *env = variables.list;
    for (size_t i = 0; i < sandbox->secret_count; i++) {
        const char *name = sandbox->secrets[i].name;
        const struct lease *lease = leases_find(supervisor_leases(supervisor), name);

        environment_add_secret(supervisor, name, lease ? lease->placeholder : NULL, arena, env);
    }
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

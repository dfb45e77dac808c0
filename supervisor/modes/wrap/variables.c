/* Takes credentials and proxy settings out of the variables that a wrapped command inherits. */
#include "supervisor/modes/wrap/variables.h"

#include "policy/files/catalogue.h"
#include "policy/files/key_shapes.h"
#include "supervisor/environment.h"
#include "supervisor/modes/wrap/home.h"
#include "supervisor/modes/wrap/init/plan.h"

static const char *const proxy_variables[] = {
    "http_proxy", "https_proxy", "all_proxy", "no_proxy",         "ftp_proxy",
    "grpc_proxy", "ws_proxy",    "wss_proxy", "npm_config_proxy", "npm_config_https_proxy",
    NULL};

static const char *const agent_variables[] = {"SSH_AUTH_SOCK", "GPG_AGENT_INFO",
                                              "VSCODE_GIT_IPC_HANDLE", NULL};

/* In these, direnv and mise keep a compressed copy of every variable that they have set. */
static const char *const packed_variables[] = {"DIRENV_DIFF", "__MISE_DIFF", "__MISE_SESSION",
                                               NULL};

static struct span name_of(const char *variable)
{
    return span_bytes(variable, strcspn(variable, "="));
}

/* Without such a variable, a package manager would use the public registry, or git would refuse to
 * run. So the variable stays, and only the credential in it is removed. */
static bool is_needed_setting(const char *name)
{
    return !names_credential(span_of(name)) &&
           (strcasestr(name, "INDEX") || strcasestr(name, "REGISTRY") ||
            strcmp(name, "GOPROXY") == 0 || span_starts_with(span_of(name), SPAN("GIT_CONFIG_")));
}

/* What the command gets in place of `variable`: itself, a part of it, or NULL. */
static const char *without_credentials(struct supervisor *supervisor, const char *variable,
                                       const char *const *known_keys)
{
    CLEANUP(buffer_free) struct buffer rest = {0};
    struct span name = name_of(variable);
    struct span value = span_of(variable + name.len + 1);

    if (texts_contain(known_keys, name) || texts_contain(agent_variables, name) ||
        texts_contain(packed_variables, name))
        return NULL;
    /* A copy of a secret gets its placeholder. */
    if (!holds_credential(name, value) ||
        strcmp(environment_conceal(supervisor, variable), variable) != 0)
        return variable;
    if (!is_needed_setting(arena_printf(supervisor_arena(supervisor), "%.*s", SPAN_FORMAT(name))))
        return NULL;
    redact_urls(value, &rest);
    supervisor_arena(supervisor)->failed |= rest.failed;
    return arena_printf(supervisor_arena(supervisor), "%.*s=%s", SPAN_FORMAT(name),
                        holds_credential(name, buffer_span(&rest)) ? "" : buffer_text(&rest));
}

/* Whether the Sandboxfile or -e gives the variable a value of its own. */
static bool is_replaced(const struct sandbox *sandbox, struct span name)
{
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (texts_contain(sandbox->secrets[i].variables, name))
            return true;
    TEXTS_FOREACH (variable, sandbox->env)
        if (span_equal(name_of(variable), name))
            return true;
    TEXTS_FOREACH (variable, sandbox->option_env)
        if (span_equal(name_of(variable), name))
            return true;
    return false;
}

struct result wrap_variables(struct supervisor *supervisor, const char ***env,
                             const char ***withheld, struct error *err)
{
    const char *const *sources =
        secret_store_places(supervisor_secrets(supervisor), SECRET_FROM_ENV);
    const char **exposed = supervisor_spec(supervisor)->sandbox->expose_variables;
    const char **known_keys = NULL;
    const char **inherited = NULL;

    TEXTS_FOREACH (name, exposed)
        if (texts_contain(sources, span_of(name)))
            return error_usage(err, "a secret is read from %s; remove $%s from 'expose'", name,
                               name);
    TRY(catalogue_variables(supervisor_arena(supervisor), &known_keys, err));
    TEXTS_FOREACH (variable, environ) {
        struct span name = name_of(variable);
        bool is_exposed = texts_contain(exposed, name);

        if (!variable[name.len] || texts_contain(sources, name) ||
            (!is_exposed && texts_contain_nocase(proxy_variables, name)))
            continue;

        const char *given =
            is_exposed ? variable : without_credentials(supervisor, variable, known_keys);

        if (given)
            texts_add(supervisor_arena(supervisor), &inherited, given);
        if (given != variable && !is_replaced(supervisor_spec(supervisor)->sandbox, name))
            texts_add(supervisor_arena(supervisor), withheld,
                      arena_printf(supervisor_arena(supervisor), "$%.*s", SPAN_FORMAT(name)));
    }
    TRY(wrap_home_add_variables(supervisor, &inherited, err));
    return environment_make(supervisor, inherited, WRAP_BUNDLE, env, err);
}

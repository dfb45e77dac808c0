/* Reads -e. No error repeats a value. */
#include "policy/files/env_option.h"

#include "policy/files/catalogue.h"
#include "policy/files/key_shapes.h"
#include "policy/files/values.h"

enum {
    /* A shorter value is not traced to the variable that it may have come from. */
    COPY_LEN_MIN = 6
};

/* What this process has exported that a sandbox must not get. */
static const char **exported_credentials(const struct node *catalogue, struct arena *arena)
{
    const char **found = NULL;

    TEXTS_FOREACH (variable, environ) {
        struct span value = span_of(variable);
        const char *name =
            arena_printf(arena, "%.*s", SPAN_FORMAT(span_first(value, strcspn(variable, "="))));

        value = span_after(value, strlen(name) + 1);
        if (value.len &&
            (catalogue_entry(catalogue, name) || holds_credential(span_of(name), value)))
            texts_add(arena, &found, variable);
    }
    return found;
}

/* The name of the exported credential that `variable` is or holds; else empty. A shell has expanded
 * "$KEY" by now, so only the value shows where it came from. */
static struct span origin_of(const char *variable, const char *const *credentials)
{
    TEXTS_FOREACH (credential, credentials) {
        struct span value = span_of(credential);
        struct span name = span_split(&value, '=');

        if (strcmp(variable, credential) == 0 ||
            (value.len >= COPY_LEN_MIN && span_find(span_of(strchr(variable, '=')), value)))
            return name;
    }
    return SPAN("");
}

static struct result check_variable(const struct node *catalogue, const char *const *credentials,
                                    const char *name, const char *variable, struct error *err)
{
    struct span origin = origin_of(variable, credentials);
    const char *host = catalogue_entry(catalogue, name) ? "" : "@HOST";

    if (span_is(origin, name))
        return error_usage(err,
                           "-e would hand the real %s to the sandbox; use --secret %s%s, which "
                           "gives it a placeholder",
                           name, name, host);
    if (origin.len)
        return error_usage(err,
                           "-e %s would hand the value of your %.*s to the sandbox; export %s and "
                           "use --secret %s%s, which gives it a placeholder",
                           name, SPAN_FORMAT(origin), name, name, host);
    if (may_be_typed_key(catalogue, name, strchr(variable, '=') + 1))
        return error_usage(err,
                           "-e %s seems to hold a real key, which the sandbox must not get; export "
                           "it and use --secret %s%s, or make a dummy shorter than %d characters. "
                           "If it is no key, set it under 'env' in a Sandboxfile",
                           name, name, host, KEY_LEN_MIN);
    return RESULT_OK;
}

struct result env_options_resolve(const char *const *typed, struct arena *arena, const char ***env,
                                  struct error *err)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct node *catalogue;

    if (!typed)
        return RESULT_OK;
    TRY(catalogue_load(&scratch, &catalogue, err));

    const char **credentials = exported_credentials(catalogue, &scratch);

    TEXTS_FOREACH (text, typed) {
        size_t name_len = strcspn(text, "=");
        const char *name = arena_printf(&scratch, "%.*s", (int)name_len, text);
        const char *value = text[name_len] ? text + name_len + 1 : getenv(name);

        if (!is_variable_name(name) || is_pasted_key(name))
            return error_usage(err, "write -e NAME=value, or -e NAME for your own value, with "
                                    "letters, digits and '_' in the name");
        if (!value)
            continue;

        const char *variable = arena_printf(arena, "%s=%s", name, value);

        if (arena->failed || scratch.failed)
            return error_no_memory(err);
        TRY(check_variable(catalogue, credentials, name, variable, err));
        texts_add(arena, env, variable);
    }
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

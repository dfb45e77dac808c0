/* Reads `env`. */
#include "base/cleanup.h"
#include "policy/files/catalogue.h"
#include "policy/files/key_shapes.h"
#include "policy/files/sections.h"

static bool has_fixed_placeholder(const struct sandbox *sandbox, const char *value)
{
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (span_find(span_of(value), span_of(sandbox->secrets[i].placeholder)))
            return true;
    return false;
}

static struct result read_variable(struct reader *reader, const struct node *item,
                                   const struct node *catalogue, struct sandbox *sandbox)
{
    const char *text = "";

    TRY(read_text(reader, item, &text));
    if (item->key)
        text = arena_printf(reader->arena, "%s=%s", item->key->text, text);

    struct span rest = span_of(text);
    const char *name = arena_printf(reader->arena, "%.*s", (int)span_split(&rest, '=').len, text);

    if (!is_variable_name(name) || !strchr(text, '='))
        return node_error(item, reader->err,
                          "write a variable as 'NAME: value', with letters, "
                          "digits and '_' in its name");
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (strcmp(sandbox->secrets[i].name, name) == 0)
            return node_error(item, reader->err,
                              "%s holds a secret's placeholder; remove it from 'env'", name);
    if (holds_real_key(catalogue, name, strchr(text, '=') + 1) &&
        !has_fixed_placeholder(sandbox, text))
        return node_error(item, reader->err,
                          "%s seems to hold a real key, which 'env' would hand to the sandbox; "
                          "export it on the host and list it under 'secrets', or make a dummy "
                          "shorter than 20 characters",
                          name);
    /* Only a warning, since a program in the sandbox may be meant to expand it. */
    if (variable_reference_in(text).len)
        texts_add(reader->arena, &sandbox->warnings,
                  arena_printf(reader->arena,
                               "'env' expands no variables, so %s gets the text %.*s as it stands; "
                               "write out the value, or give it with -e",
                               name, SPAN_FORMAT(variable_reference_in(text))));
    texts_add(reader->arena, &sandbox->env, text);
    return RESULT_OK;
}

struct result read_env(struct reader *reader, const struct node *env, struct sandbox *sandbox)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct node *catalogue;

    if (!node_is_set(env))
        return RESULT_OK;
    TRY(check_item_count(reader, env));
    TRY(catalogue_load(&scratch, &catalogue, reader->err));
    if (env->kind == NODE_TEXT) {
        struct node only = *env;

        only.key = NULL;
        return read_variable(reader, &only, catalogue, sandbox);
    }
    NODES_FOREACH (item, env)
        TRY(read_variable(reader, item, catalogue, sandbox));
    return RESULT_OK;
}

/* An addition never reads the Sandboxfile again, so what has been written there since stays out. */
#include "supervisor/additions.h"

#include "policy/files/rule_editor.h"
#include "policy/files/rule_saver.h"
#include "policy/files/sections.h"
#include "policy/files/values.h"
#include "supervisor/save_target.h"
#include "supervisor/supervisor_private.h"
#include "vault/sources/source.h"

static struct result revise(struct supervisor *supervisor, struct span content,
                            struct spec_additions additions, const struct spec **next,
                            struct error *err)
{
    return spec_revise_additions(supervisor->spec, content, additions,
                                 secret_store_lent(supervisor->secrets), next, err);
}

/* Adds those of `texts` that are neither in `list` nor in `left_out`. */
static void add_missing(struct arena *arena, const char ***list, const char *const *texts,
                        const char *const *left_out)
{
    TEXTS_FOREACH (text, texts)
        if (!texts_contain(*list, span_of(text)) && !texts_contain(left_out, span_of(text)))
            texts_add(arena, list, text);
}

static struct result revise_with_rules(struct supervisor *supervisor, const char *const *rules,
                                       const struct spec **next, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct spec *spec = supervisor->spec;
    struct spec_additions additions = {.secrets = spec->additions.secrets};

    add_missing(&arena, &additions.rules, spec->additions.rules, NULL);
    add_missing(&arena, &additions.rules, rules, NULL);
    if (arena.failed)
        return error_no_memory(err);
    TRY(revise(supervisor, spec->current->content, additions, next, err));
    if (!result_failed(rules_check_not_blocked((*next)->policy, rules, err)))
        return RESULT_OK;
    spec_free(MOVE(*next));
    return RESULT_FAILED;
}

/* Saved rules count as the file's, so that they go when the user removes them there and reloads.
 * Returns NULL if that revision cannot be made. */
static const struct spec *revise_as_saved(struct supervisor *supervisor,
                                          const struct save_target *target,
                                          const char *const *rules)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(edited_text_free) struct edited_text edited = {0};
    struct spec spec = *supervisor->spec;
    struct spec_additions additions = {.secrets = spec.additions.secrets};
    struct span content = spec.current->content;
    const struct spec *next = NULL;
    struct error ignored;

    /* Not the text on disk, since the sandbox may have made the file first. */
    if (target->is_new) {
        spec.made_file = arena_printf(&supervisor->arena, "%s", target->file);
        content = agent_file_text(target->sandbox, &arena);
    }
    add_missing(&arena, &additions.rules, spec.additions.rules, rules);
    if (arena.failed || supervisor->arena.failed ||
        result_failed(sandboxfile_add_rules(content, target->sandbox, rules, &edited, &ignored)) ||
        result_failed(spec_revise_additions(&spec, buffer_span(&edited.text), additions,
                                            secret_store_lent(supervisor->secrets), &next,
                                            &ignored)))
        return NULL;
    return next;
}

/* Returns the revision that has the rules as the file's, or NULL. */
static const struct spec *save(struct supervisor *supervisor, struct rule_addition *addition)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct save_target target = save_target_of(supervisor->spec, &arena);
    CLEANUP(buffer_free) struct buffer outcome = {0};

    addition->has_failed_to_save =
        !save_target_add_rules(&target, addition->rules, supervisor->spec->config, &outcome);
    buffer_printf(&addition->message, "%s%s",
                  addition->has_failed_to_save ? "allowed for this run, but " : "",
                  buffer_text(&outcome));
    return addition->has_failed_to_save ? NULL
                                        : revise_as_saved(supervisor, &target, addition->rules);
}

struct result supervisor_add_rules(struct supervisor *supervisor, struct rule_addition *addition,
                                   struct error *err)
{
    const struct spec *next = NULL;

    if (result_failed(revise_with_rules(supervisor, addition->rules, &next, err))) {
        supervisor_record_refusal(supervisor, err);
        return RESULT_FAILED;
    }

    const struct spec *as_saved = addition->saves ? save(supervisor, addition) : NULL;

    if (as_saved)
        spec_free(next);
    return supervisor_use_spec(supervisor, as_saved ? as_saved : next, err);
}

static struct result declare_secret(struct supervisor *supervisor, const char *text,
                                    const char *name, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct spec *spec = supervisor->spec;
    struct spec_additions additions = {.rules = spec->additions.rules};
    const struct spec *next = NULL;
    const char **still_lent = NULL;

    add_missing(&arena, &additions.secrets, spec->additions.secrets, NULL);
    texts_add(&arena, &additions.secrets, text);
    TEXTS_FOREACH (lent, secret_store_lent(supervisor->secrets))
        if (!span_is(span_bytes(lent, strcspn(lent, "@")), name))
            texts_add(&arena, &still_lent, lent);
    if (arena.failed)
        return error_no_memory(err);
    if (!result_failed(
            spec_revise_additions(spec, spec->current->content, additions, still_lent, &next, err)))
        return supervisor_use_spec(supervisor, next, err);
    supervisor_record_refusal(supervisor, err);
    return RESULT_FAILED;
}

struct result supervisor_add_secret(struct supervisor *supervisor, const char *text,
                                    struct span value, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *name = arena_printf(&arena, "%.*s", (int)strcspn(text, "@"), text);
    const char *id = supervisor->spec->id;

    /* The user may have typed the key itself, so the error does not repeat the text. */
    if (!is_variable_name(name))
        return error_usage(err, "a secret is named as a variable is, such as OPENAI_API_KEY");
    TRY(secret_line_clean(&value, name, "its variable or standard input", err));

    switch (secret_store_standing(supervisor->secrets, name)) {
    case STANDING_HAS_VALUE:
        return error_with_code(err, ERROR_EXISTS,
                               "the sandbox has %s already; 'keyweir secret set %s %s' gives it a "
                               "new value",
                               name, id, name);
    case STANDING_ON_LOAN:
        return error_usage(err, "a running command has %s for itself; wait for it to end", name);
    case STANDING_LACKS_VALUE:
        if (strchr(text, '@'))
            return error_usage(err, "the sandbox has hosts for %s already; leave out '%s'", name,
                               strchr(text, '@'));
        break;
    case STANDING_UNDECLARED:
        TRY(declare_secret(supervisor, text, name, err));
        break;
    }
    return secret_store_add(supervisor->secrets, name, value, err);
}

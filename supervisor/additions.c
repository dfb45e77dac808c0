/* An addition never reads the Sandboxfile again, so what has been written there since stays out. */
#include "supervisor/additions.h"

#include "policy/compiled.h"
#include "policy/coverage.h"
#include "policy/files/rule_editor.h"
#include "policy/files/rule_saver.h"
#include "policy/files/search.h"
#include "policy/files/sections.h"
#include "policy/files/values.h"
#include "policy/project.h"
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

/* Such a rule would be accepted, and change nothing. */
static struct result check_not_blocked(const struct policy *policy, const char *const *texts,
                                       struct error *err)
{
    for (const struct rule *rule = policy->allow.first; rule; rule = rule->next)
        if (!rule->node->file && !rule->is_from_preset &&
            texts_contain(texts, span_of(rule->node->text)) && rules_cover(&policy->block, rule))
            return error_usage(err,
                               "'%s' would allow nothing, since a rule under 'block' covers it, in "
                               "the Sandboxfile or in the host's ceiling",
                               rule->text);
    return RESULT_OK;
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
    if (!result_failed(check_not_blocked((*next)->policy, rules, err)))
        return RESULT_OK;
    spec_free(MOVE(*next));
    return RESULT_FAILED;
}

/* Saved rules count as the file's, so that they go when the user removes them there and reloads.
 * Returns NULL if that revision cannot be made. */
static const struct spec *revise_as_saved(struct supervisor *supervisor, const char *const *rules)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(edited_text_free) struct edited_text edited = {0};
    const struct spec *spec = supervisor->spec;
    struct spec_additions additions = {.secrets = spec->additions.secrets};
    const struct spec *next = NULL;
    struct error ignored;

    add_missing(&arena, &additions.rules, spec->additions.rules, rules);
    if (arena.failed ||
        result_failed(sandboxfile_add_rules(spec->current->content, spec->sandbox->name, rules,
                                            &edited, &ignored)) ||
        result_failed(revise(supervisor, buffer_span(&edited.text), additions, &next, &ignored)))
        return NULL;
    return next;
}

static void add_lines_to_write(struct rule_addition *addition)
{
    TEXTS_FOREACH (rule, addition->rules) {
        buffer_add(&addition->message, SPAN("\n  - "));
        rule_print_as_item(&addition->message, rule);
    }
}

/* The Sandboxfile that the project's agent would find at its next start; or NULL if none should be
 * made. One in the home folder would be found from every other project too. */
static const char *new_file_for_agent(const struct spec *spec, struct arena *arena)
{
    const struct agent_spec *agent = spec->sandbox->agent;

    if (!agent || spec->launch->request.has_no_file || folder_holds_home(agent->project))
        return NULL;
    return path_in_folder(arena, agent->project, sandboxfile_names[0]);
}

/* Returns whether the rules are now in the file that the sandbox was started with. */
static bool save(const struct spec *spec, struct rule_addition *addition)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *own_file = spec->sandbox->file;
    const char *file = own_file ? own_file : new_file_for_agent(spec, &arena);
    const struct rules_to_save rules = {.file = file,
                                        .real_file = own_file ? spec->real_file : file,
                                        .sandbox = spec->sandbox->name,
                                        .rules = addition->rules,
                                        .config = spec->config};
    struct buffer *message = &addition->message;
    bool has_copied_list = false;
    struct error why;

    if (!file) {
        buffer_printf(message,
                      "allowed for this run, but not saved: the sandbox has no Sandboxfile. Start "
                      "it with --allow next time, or make a file with 'keyweir init' and add under "
                      "network.allow:");
    } else if ((!own_file && result_failed(rules_start_agent_file(&rules, &why))) ||
               result_failed(rules_save(&rules, &has_copied_list, &why))) {
        buffer_printf(message,
                      "allowed for this run, but not saved in %s: %s. Add under network.allow of "
                      "'%s':",
                      file, why.text, rules.sandbox);
    } else {
        buffer_printf(message, "saved in %s", file);
        if (has_copied_list)
            buffer_printf(message,
                          "; '%s' now has its own copy of the list that it took from an anchor",
                          rules.sandbox);
        return own_file != NULL;
    }
    add_lines_to_write(addition);
    addition->has_failed_to_save = true;
    return false;
}

struct result supervisor_add_rules(struct supervisor *supervisor, struct rule_addition *addition,
                                   struct error *err)
{
    const struct spec *next = NULL;

    if (result_failed(revise_with_rules(supervisor, addition->rules, &next, err))) {
        supervisor_record_refusal(supervisor, err);
        return RESULT_FAILED;
    }

    const struct spec *as_saved = addition->saves && save(supervisor->spec, addition)
                                      ? revise_as_saved(supervisor, addition->rules)
                                      : NULL;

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

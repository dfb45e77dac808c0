/* Keeps the latest refusals, and words each with its advice. */
#include "supervisor/refusals.h"

#include <stdio.h>

#include "base/text.h"
#include "policy/compiled.h"
#include "supervisor/refusal_advice.h"

#define INDENT "         "

enum {
    SHOWN_MAX = 20,
    /* A package manager may try hundreds of paths, which should not use up SHOWN_MAX. */
    SHOWN_OF_ONE_CAUSE_MAX = 3,
};

static bool is_kept(const struct refusals *refusals, const struct refusal *refusal)
{
    for (size_t i = 0; i < refusals->kept_count; i++)
        if (strcmp(refusals->kept[i]->text, refusal->text) == 0)
            return true;
    return false;
}

static bool is_from_search_list(struct refusals *refusals, const struct spec *spec,
                                const struct refusal *refusal)
{
    return refusal->reason == REASON_NO_RULE_FOR_NAME && refusal->traits & REFUSAL_IS_LOOKUP &&
           !is_kept(refusals, refusal) &&
           search_list_made(&refusals->search_list, spec->policy, refusal->name);
}

bool refusals_add(struct refusals *refusals, const struct spec *spec, const struct refusal *refusal)
{
    if (is_from_search_list(refusals, spec, refusal))
        return false;

    struct refusal *copy = is_kept(refusals, refusal) ? NULL : malloc(sizeof *copy);

    if (!copy)
        return true;
    *copy = *refusal;
    if (refusals->kept_count == REFUSALS_KEPT_MAX) {
        free(refusals->kept[0]);
        refusals->kept_count--;
        for (size_t i = 0; i < refusals->kept_count; i++)
            refusals->kept[i] = refusals->kept[i + 1];
    }
    refusals->kept[refusals->kept_count++] = copy;
    return true;
}

/* The line that says what to do, or NULL. */
static const char *advice_as_text(const struct advice *advice, const struct spec *spec,
                                  struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    if (!advice->rules)
        return advice->remark;
    buffer_printf(&out, "to allow it");
    if (advice->blank)
        buffer_printf(&out, ", fill in %s", advice->blank);
    buffer_printf(&out, ": keyweir allow %s", spec->id);
    TEXTS_FOREACH (rule, advice->rules) {
        buffer_add(&out, SPAN(" "));
        text_for_shell(&out, span_of(rule));
    }
    arena->failed |= out.failed;
    return arena_printf(arena, "%s", buffer_text(&out));
}

struct control_refusals refusals_list(const struct refusals *refusals, const struct spec *spec,
                                      struct arena *arena)
{
    struct control_refusal *items = arena_alloc(arena, REFUSALS_KEPT_MAX * sizeof *items);
    struct control_refusals list = {.items = items};

    for (size_t i = 0; items && i < refusals->kept_count; i++) {
        const struct refusal *refusal = refusals->kept[i];
        struct advice advice = advice_for(refusal, spec, arena);

        if (!advice.is_lifted)
            items[list.count++] = (struct control_refusal){
                .text = refusal->text, .advice = advice_as_text(&advice, spec, arena)};
    }
    return list;
}

/* An agent's user may never have seen a Sandboxfile, so the advice is a command. */
static void print_denial(struct refusals *refusals, const struct spec *spec,
                         const struct refusal *refusal)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct advice advice = is_from_search_list(refusals, spec, refusal)
                               ? (struct advice){0}
                               : advice_for(refusal, spec, &arena);

    fprintf(stderr, "  %4llu x %s\n", (unsigned long long)refusal->count, refusal->text);
    if (advice.is_lifted && spec->revision > 1 && !spec->policy->observe) {
        fprintf(stderr, INDENT "allowed later in the run\n");
        return;
    }
    if (advice.rules && spec->sandbox->agent && refusals->can_save_later) {
        fprintf(stderr, INDENT "%s --save\n", advice_as_text(&advice, spec, &arena));
        return;
    }
    TEXTS_FOREACH (rule, advice.rules) {
        const char *quote = rule[0] == '{' ? "" : "\"";

        fprintf(stderr, INDENT "to allow it, ");
        if (advice.blank)
            fprintf(stderr, "fill in %s and ", advice.blank);
        if (spec->sandbox->agent && !spec_file(spec))
            fprintf(stderr, "start the agent with:  --allow '%s'\n", rule);
        else
            fprintf(stderr, "add under network.allow:  - %s%s%s\n", quote, rule, quote);
    }
    if (!advice.rules && advice.remark)
        fprintf(stderr, INDENT "%s\n", advice.remark);
}

void refusals_print_summary(struct refusals *refusals, const struct spec *spec,
                            const struct netd_summary *summary, bool has_log)
{
    if (summary->refusal_count)
        notice("denied in this run:");
    for (size_t i = 0; i < summary->refusal_count; i++)
        print_denial(refusals, spec, &summary->refusals[i]);
    if (summary->left_out)
        fprintf(stderr, "  and %llu more\n", (unsigned long long)summary->left_out);
    TEXTS_FOREACH (name, summary->exposed)
        notice("the sandbox had the real value of %s; replace that key, and remove or 'hide' the "
               "file that holds it",
               name);
    if (has_log && (summary->refusal_count || summary->exposed))
        notice("'keyweir audit show %s' has the whole log", spec->id);
}

void refusals_free(struct refusals *refusals)
{
    search_list_free(&refusals->search_list);
    while (refusals->kept_count)
        free(refusals->kept[--refusals->kept_count]);
}

/* Counts the refusal, and returns whether its host and reason are still under their cap. */
static bool count_cause(struct refusal_reader *reader, const struct refusal *refusal,
                        struct arena *arena)
{
    struct span cause = span_of(arena_printf(arena, "%d %s %s", refusal->reason,
                                             address_text(refusal->address).text, refusal->name));
    unsigned *count = table_get(&reader->counts_by_cause, cause);

    if (!count && (count = calloc(1, sizeof *count)) &&
        result_failed(table_put(&reader->counts_by_cause, cause, count)))
        free(MOVE(count));
    return count && ++*count <= SHOWN_OF_ONE_CAUSE_MAX;
}

void refusal_reader_take(struct refusal_reader *reader, const struct spec *spec,
                         const struct refusal *refusal, struct buffer *out)
{
    CLEANUP(arena_free) struct arena arena = {0};

    if (reader->revision != spec->revision) {
        reader->revision = spec->revision;
        reader->count = 0;
        table_clear(&reader->counts_by_cause, free);
    }
    if (reader->count > SHOWN_MAX || table_get(&reader->shown, span_of(refusal->text)) ||
        (refusal->traits & REFUSAL_IS_REQUEST && !count_cause(reader, refusal, &arena)))
        return;
    if (reader->count++ == SHOWN_MAX) {
        buffer_printf(out, "no more than %d refusals are shown here; 'keyweir allow %s' lists them",
                      SHOWN_MAX, spec->id);
        return;
    }
    if (result_failed(table_put(&reader->shown, span_of(refusal->text), reader)))
        return;

    struct advice advice = advice_for(refusal, spec, &arena);
    const char *line = advice_as_text(&advice, spec, &arena);

    buffer_printf(out, "refused %s", refusal->text);
    if (line && !arena.failed)
        buffer_printf(out, "\n" INDENT "%s", line);
}

void refusal_reader_free(struct refusal_reader *reader)
{
    table_forget(&reader->shown);
    table_clear(&reader->counts_by_cause, free);
}

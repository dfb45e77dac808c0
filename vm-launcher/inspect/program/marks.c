/* The small steps that all parts of a study share. */
#include <sys/stat.h>

#include "policy/covers/path_pattern.h"
#include "policy/covers/treatment.h"
#include "vm-launcher/inspect/program/files.h"
#include "vm-launcher/inspect/program/study_private.h"

bool study_first_visit(struct study *study, const char *purpose, const char *path,
                       const char *work_tree)
{
    struct span key = span_of(
        arena_printf(&study->arena, "%s\n%s\n%s", purpose, path, work_tree ? work_tree : ""));

    if (table_get(&study->seen, key))
        return false;
    study->arena.failed |= result_failed(table_put(&study->seen, key, study));
    return !study->arena.failed;
}

/* A rule costs memory, and keeps each folder above it from being moved in one step. */
static bool follows_from_name(struct cover_rule rule)
{
    if (!strstr(rule.path, "/.git/"))
        return false;

    struct git_role role = git_role_of(rule.path, S_IFREG, &own_files_probe);

    return rule.content ? role.is_config : role.is_run;
}

void study_add_rule(struct study *study, struct cover_rule rule)
{
    if (rule.path && is_within_any(rule.path, study->inspector->roots) && !follows_from_name(rule))
        cover_rules_add(study->rules, rule);
}

const char *study_follow(struct study *study, const char *folder, struct span path)
{
    const char **links = NULL;

    if (span_starts_with(path, SPAN("~/"))) {
        folder = study->inspector->home;
        path = span_of(arena_printf(&study->arena, ".%.*s", SPAN_FORMAT(span_after(path, 1))));
    }
    if (!folder && !span_starts_with(path, SPAN("/")))
        return NULL;

    const char *end = resolve_links(&study->arena, folder, path, &links);

    study->depends_on_place |= links || span_find(path, SPAN(".."));
    TEXTS_FOREACH (link, links)
        study_add_rule(study, (struct cover_rule){.path = link, .effects = EFFECT_RUN_BY_GIT});
    return end;
}

bool study_add_at_any_depth(struct study *study, struct span path)
{
    CLEANUP(buffer_free) struct buffer names = {0};

    if (span_starts_with(path, SPAN("/")) || span_starts_with(path, SPAN("~/")))
        return true;
    for (struct span rest = path; rest.len;) {
        struct span name = span_split(&rest, '/');

        if (span_is(name, "..")) {
            names.len = 0; /* what follows may lie in any folder */
        } else if (name.len && !span_is(name, ".")) {
            buffer_add(&names, SPAN("/"));
            path_pattern_quote(&names, name);
        }
    }
    TEXTS_FOREACH (root, names.len ? study->inspector->roots : NULL) {
        CLEANUP(buffer_free) struct buffer pattern = {0};

        path_pattern_quote(&pattern, span_of(root));
        buffer_printf(&pattern, "/**%.*s", SPAN_FORMAT(buffer_span(&names)));
        cover_rules_add(study->rules, (struct cover_rule){.path = buffer_text(&pattern),
                                                          .is_pattern = true,
                                                          .effects = EFFECT_RUN_BY_GIT});
        study->arena.failed |= pattern.failed;
    }
    study->arena.failed |= names.failed;
    return names.len > 0;
}

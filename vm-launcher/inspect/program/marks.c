/* The small steps that all parts of a study share. */
#include <sys/stat.h>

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

    TEXTS_FOREACH (link, links)
        study_add_rule(study, (struct cover_rule){.path = link, .effects = EFFECT_RUN_BY_GIT});
    return end;
}

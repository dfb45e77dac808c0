#include "supervisor/modes/wrap/covers/project_search.h"

#include "base/folders.h"
#include "base/path_trace.h"
#include "policy/covers/path_pattern.h"
#include "policy/covers/treatment.h"
#include "supervisor/repository.h"

enum {
    /* In names, as for a volume. Each start waits for the search. */
    PROJECT_SCAN_LIMIT = 20 * 1000
};

/* The table of usual places knows the home's own folders better, such as which agent needs which
 * file in them. */
static void leave_out_home_settings(struct cover_rules *rules, const char *work_folder)
{
    CLEANUP(buffer_free) struct buffer pattern = {0};
    struct error ignored;
    struct path given;
    AUTO_FREE char *home =
        result_failed(folder_home(&given, &ignored)) ? NULL : realpath(given.text, NULL);

    if (!home || span_starts_with(span_of(path_within(work_folder, home)), SPAN("/.")))
        return;
    path_pattern_quote(&pattern, span_of(home));
    buffer_add(&pattern, SPAN("/.*/*"));
    cover_rules_add(rules, (struct cover_rule){.path = buffer_text(&pattern),
                                               .is_pattern = true,
                                               .effects = EFFECT_EXPOSE});
    rules->arena.failed |= pattern.failed;
}

/* The working folder comes first, so that the search reaches it in any repository. The root folder
 * is no project. */
static const char **find_roots(struct project_search *search, const char *work_folder)
{
    struct arena *arena = &search->inspection.arena;
    struct repository repository;
    const char **roots = NULL;

    search->project = work_folder;
    if (strlen(work_folder) <= strlen("/"))
        return NULL;
    texts_add(arena, &roots, work_folder);
    if (!repository_find(arena, work_folder, &repository) || !*repository.work_tree)
        return roots;

    struct trace common = trace_path(arena, repository.common_folder);

    search->project = repository.work_tree;
    texts_add(arena, &roots, search->project);
    /* A sandbox may have written the file that leads there. */
    if (common.exists && !path_within(common.end, search->project) &&
        is_git_folder(span_of(common.end), &own_files_probe))
        texts_add(arena, &roots, common.end);
    return roots;
}

struct result project_search_begin(struct supervisor *supervisor, struct project_search *search,
                                   struct error *err)
{
    struct inspection *inspection = &search->inspection;
    const char *work_folder = trace_path(&inspection->arena, ".").end;
    const struct inspector_setup setup = {
        .roots = find_roots(search, work_folder),
        .sandbox = supervisor_spec(supervisor)->sandbox,
        .leases = supervisor_leases(supervisor),
        .scan_limit = PROJECT_SCAN_LIMIT,
        .user_namespace = supervisor_link(supervisor)->namespace[NAMESPACE_USER]};

    if (inspection->arena.failed)
        return error_no_memory(err);
    leave_out_home_settings(&search->rules, work_folder);
    TRY(inspection_add_exceptions(setup.sandbox, &search->rules, err));
    TRY(inspector_start(&setup, &inspection->process, &inspection->socket, err));
    return inspector_begin_scan(inspection->socket, &search->rules, &search->serial, err);
}

struct result project_search_finish(struct project_search *search, struct error *err)
{
    struct inspection *inspection = &search->inspection;

    return inspector_finish_scan(inspection->socket, search->serial, &inspection->arena,
                                 &search->rules, &inspection->scan, err);
}

void project_search_free(struct project_search *search)
{
    inspection_free(&search->inspection);
    cover_rules_free(&search->rules);
}

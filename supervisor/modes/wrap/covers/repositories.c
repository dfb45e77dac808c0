/* A repository of dotfiles has the hidden keys in its objects, and git would commit the covers as
 * changes. So the repository is covered. Its work tree stays, for shells and package managers. */
#include "supervisor/modes/wrap/covers/planner.h"
#include "supervisor/modes/wrap/init/plan.h"
#include "supervisor/repository.h"

static void cover_repository(struct cover_planner *planner, const struct repository *repository,
                             enum cover_kind kind, const char *reason)
{
    struct trace trace = trace_path(&planner->arena, repository->common_folder);

    if (!trace.exists || planner_is_exposed(planner, &trace) ||
        planner_command_needs(planner, trace.end) ||
        !planner_first_visit(planner, &planner->covered, trace.end))
        return;
    planner_pin_path(planner, &trace);
    planner_add_cover(planner, &planner->hiding_covers, WRAP_COVER, kind, trace.end);
    supervisor_notice(planner->supervisor,
                      arena_printf(&planner->arena,
                                   "%s is %s; to use git there, add it to 'expose'", trace.end,
                                   reason));
}

struct result cover_repositories(struct cover_planner *planner, struct error *err)
{
    struct arena *arena = &planner->arena;
    struct repository repository;

    TEXTS_FOREACH (path, planner->concealed) {
        const char **tracked = NULL;

        if (repository_find(arena, path, &repository))
            TRY(repository_tracked(arena, &repository, path, &tracked, err));
        TEXTS_FOREACH (file, tracked)
            if (!planner_is_kept(planner, file)) {
                cover_repository(planner, &repository, COVER_HIDE,
                                 arena_printf(arena, "hidden, since it has copies of %s", file));
                break;
            }
    }
    TEXTS_FOREACH (path, planner->reserved)
        if (repository_find(arena, path, &repository))
            cover_repository(planner, &repository, COVER_READ_ONLY,
                             "read-only, since git would commit the links that reserve the names "
                             "of start-up files");
    return RESULT_OK;
}

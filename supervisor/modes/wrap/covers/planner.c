/* The small steps that all parts of the planner share. */
#include "supervisor/modes/wrap/covers/planner.h"

#include "supervisor/covers.h"
#include "supervisor/modes/wrap/init/plan.h"

void planner_free(struct cover_planner *planner)
{
    redactor_close(&planner->redactor);
    table_forget(&planner->pinned);
    table_forget(&planner->covered);
    buffer_free(&planner->pins);
    buffer_free(&planner->read_only_covers);
    buffer_free(&planner->hiding_covers);
    arena_free(&planner->arena);
}

bool planner_first_visit(struct cover_planner *planner, struct table *table, const char *path)
{
    if (table_get(table, span_of(path)))
        return false;
    planner->arena.failed |= result_failed(table_put(table, span_of(path), table));
    return true;
}

static void pin_each(struct cover_planner *planner, const char *const *paths)
{
    TEXTS_FOREACH (path, paths)
        if (planner_first_visit(planner, &planner->pinned, path) &&
            access(arena_printf(&planner->arena, "%.*s/", (int)(strrchr(path, '/') - path), path),
                   W_OK) == 0)
            cover_encode(&planner->pins, WRAP_COVER,
                         &(struct cover){.kind = COVER_PIN, .path = path, .is_on_link = true});
}

void planner_pin_path(struct cover_planner *planner, const struct trace *trace)
{
    pin_each(planner, trace->folders);
    pin_each(planner, trace->links);
}

/* The given paths that lie below `folder`, relative to it. */
static const char **names_within(struct cover_planner *planner, const char *folder,
                                 const char *const *paths)
{
    const char **names = NULL;

    TEXTS_FOREACH (path, paths) {
        const char *below = path_within(path, folder);

        if (below && *below)
            texts_add(&planner->arena, &names, below + 1);
    }
    return names;
}

void planner_add_cover(struct cover_planner *planner, struct buffer *plan, const char *field,
                       enum cover_kind kind, const char *path)
{
    cover_encode(plan, field,
                 &(struct cover){.kind = kind,
                                 .path = path,
                                 .names = names_within(planner, path, planner->kept)});
}

void planner_replace(struct cover_planner *planner, const struct trace *trace, struct span text)
{
    const char *copy =
        arena_printf(&planner->arena, WRAP_FOLDER "/redacted/%zu", planner->copy_count++);

    planner_pin_path(planner, trace);
    wrap_plan_add_file(&planner->read_only_covers, WRAP_FILE, copy, text);
    cover_encode(&planner->read_only_covers, WRAP_COVER,
                 &(struct cover){.kind = COVER_REPLACE, .path = trace->end, .source = copy});
}

struct result planner_hide_or_block(struct cover_planner *planner, const char *path,
                                    struct error *err)
{
    const char **tracked;

    TRY(covers_list_tracked(planner->supervisor, path, &tracked, err));
    cover_encode(&planner->hiding_covers, WRAP_COVER,
                 &(struct cover){.kind = tracked ? COVER_BLOCK : COVER_HIDE,
                                 .path = path,
                                 .names = names_within(planner, path, tracked)});
    return RESULT_OK;
}

bool planner_command_needs(const struct cover_planner *planner, const char *folder)
{
    return (planner->home && path_within(planner->home, folder)) ||
           path_within(planner->work_folder, folder);
}

void planner_announce(struct cover_planner *planner, const struct default_cover *cover,
                      const char *what)
{
    struct arena *arena = supervisor_arena(planner->supervisor);
    const char *below = planner->home ? path_within(cover->path, planner->home) : NULL;

    if (!cover->is_unannounced)
        texts_add(
            arena, planner->withheld,
            arena_printf(arena, "%s%s%s", what, below ? "~" : "", below ? below : cover->path));
}

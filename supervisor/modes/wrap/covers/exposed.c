/* The exceptions to the default covers: the Sandboxfile's 'expose', and TREAT_KEEP. */
#include "supervisor/modes/wrap/covers/planner.h"

/* If the path is a link, only the link is exposed: an earlier command may have pointed it at
 * another credential. Sockets are the exception, because an agent's socket is commonly behind a
 * link. */
static void expose(struct cover_planner *planner, const char *path)
{
    struct arena *arena = &planner->arena;
    struct trace trace = trace_path(arena, path);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

    if (!(trace.exists && S_ISSOCK(trace.status.st_mode)) && *name && strcmp(name, ".") != 0 &&
        strcmp(name, "..") != 0) {
        trace = trace_path(arena, arena_printf(arena, "%.*s.", (int)(name - path), path));
        trace.end = arena_printf(arena, "%s/%s", strcmp(trace.end, "/") ? trace.end : "", name);
    }
    if (trace.is_cut_short || !*trace.end)
        return;
    planner_pin_path(planner, &trace);
    texts_add(arena, &planner->exposed, trace.end);
    texts_add(arena, &planner->kept, trace.end);
    TEXTS_FOREACH (link, trace.links)
        texts_add(arena, &planner->kept, link);
}

struct result note_exposed_paths(struct cover_planner *planner,
                                 const struct default_cover *defaults, struct error *err)
{
    const struct sandbox *sandbox = supervisor_spec(planner->supervisor)->sandbox;

    TEXTS_FOREACH (path, sandbox->expose)
        expose(planner, path);
    for (const struct default_cover *cover = defaults; cover; cover = cover->next) {
        if (cover->variable && texts_contain(sandbox->expose_variables, span_of(cover->variable)))
            expose(planner, cover->path);
        if (cover->treatment != TREAT_KEEP)
            continue;

        struct trace trace = trace_path(&planner->arena, cover->path);

        /* Only the link is kept, since an earlier command may have pointed it at a credential. */
        TEXTS_FOREACH (link, trace.links)
            if (span_ends_with(span_of(cover->path), span_of(strrchr(link, '/'))))
                texts_add(&planner->arena, &planner->kept, link);
        if (trace.exists && strstr(strrchr(trace.end, '/'), "known_hosts"))
            texts_add(&planner->arena, &planner->kept, trace.end);
    }
    if (texts_contain(planner->exposed, SPAN("/run")))
        return error_usage(err,
                           "'expose' cannot have all of /run; name the socket or folder in it");
    return keep_exposed_by_patterns(planner, err);
}

bool planner_is_exposed(const struct cover_planner *planner, const struct trace *trace)
{
    TEXTS_FOREACH (exposed, planner->exposed) {
        if (path_within(trace->end, exposed))
            return true;
        TEXTS_FOREACH (link, trace->links)
            if (path_within(link, exposed))
                return true;
    }
    TEXTS_FOREACH (link, trace->links)
        if (is_exposed_by_pattern(planner, link))
            return true;
    return is_exposed_by_pattern(planner, trace->end);
}

bool planner_is_kept(const struct cover_planner *planner, const char *path)
{
    TEXTS_FOREACH (kept, planner->kept)
        if (path_within(path, kept))
            return true;
    return false;
}

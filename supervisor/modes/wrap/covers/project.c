/* Covers the keys in the working folder's project, and in the files that secrets are read from, as
 * they would be in a volume. keyweir-inspect finds them. */
#include "base/file.h"
#include "base/text.h"
#include "policy/covers/treatment.h"
#include "supervisor/covers.h"
#include "supervisor/modes/wrap/covers/planner.h"

enum {
    NAMES_SHOWN_MAX = 4
};

static void claim_as_sources(struct cover_planner *planner, const char *const *paths)
{
    TEXTS_FOREACH (path, paths)
        if (planner_first_visit(planner, &planner->covered, trace_path(&planner->arena, path).end))
            texts_add(&planner->arena, &planner->secret_sources, path);
}

void claim_secret_sources(struct cover_planner *planner)
{
    const char **side_files = NULL;

    claim_as_sources(
        planner, secret_store_places(supervisor_secrets(planner->supervisor), SECRET_FROM_DOTENV));
    find_side_files(planner, planner->secret_sources, &side_files);
    claim_as_sources(planner, side_files);
}

static const char *shown_name(struct cover_planner *planner, const char *path)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    const char *below = planner->work_folder[1] ? path_within(path, planner->work_folder) : NULL;

    text_as_ascii(&name, span_of(below && *below ? below + 1 : path));
    planner->arena.failed |= name.failed;
    return arena_printf(&planner->arena, "%s", buffer_text(&name));
}

static void announce(struct cover_planner *planner, const char *what, const char *path)
{
    struct arena *arena = supervisor_arena(planner->supervisor);

    if (planner->project_cover_count++ < NAMES_SHOWN_MAX)
        texts_add(arena, planner->withheld,
                  arena_printf(arena, "%s%s", what, shown_name(planner, path)));
}

static struct result warn_if_tracked(struct cover_planner *planner, const char *path,
                                     struct error *err)
{
    bool is_tracked = false;

    if (planner->project_cover_count <= NAMES_SHOWN_MAX)
        TRY(inspector_is_tracked(planner->search->inspection.socket, path, &is_tracked, err));
    if (is_tracked)
        covers_warn_of_tracked_redacted(planner->supervisor, shown_name(planner, path));
    return RESULT_OK;
}

static struct result hide(struct cover_planner *planner, const struct trace *trace,
                          struct error *err)
{
    planner_pin_path(planner, trace);
    announce(planner, "", trace->end);
    return planner_hide_or_block(planner, trace->end, err);
}

/* `path` gives the file its treatment, and may be a link to it. */
static struct result judge_and_cover(struct cover_planner *planner, const char *path,
                                     const struct trace *trace, bool is_secret_source,
                                     struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(buffer_free) struct buffer redacted = {0};
    struct inspected_file file = {
        .path = trace->end,
        .content =
            is_secret_source
                ? CONTENT_DOTENV
                : treatment_of(&planner->search->rules, path, S_IFREG, &own_files_probe).content,
        .is_secret_source = is_secret_source};
    enum file_verdict verdict = file.content == CONTENT_MAYBE_KEY ? FILE_AS_IS : FILE_HIDDEN;

    if (!trace->exists || !S_ISREG(trace->status.st_mode) || access(trace->end, R_OK) < 0)
        return RESULT_OK;
    if (trace->status.st_size <= INSPECTED_SIZE_MAX) {
        TRY(file_read(trace->end, INSPECTED_SIZE_MAX, &bytes, err));
        file.bytes = buffer_span(&bytes);
        TRY(inspector_judge(planner->search->inspection.socket, &file, &verdict, &redacted, err));
    }
    if (verdict != FILE_REDACTED)
        return verdict == FILE_HIDDEN ? hide(planner, trace, err) : RESULT_OK;
    planner_replace(planner, trace, buffer_span(&redacted));
    announce(planner, "the keys found in ", path);
    return warn_if_tracked(planner, trace->end, err);
}

static bool is_concealed(const struct cover_planner *planner, const char *path)
{
    TEXTS_FOREACH (concealed, planner->concealed)
        if (path_within(path, concealed))
            return true;
    return false;
}

/* Whether the path leads to a file that has neither a cover nor an exception yet. */
static bool claim(struct cover_planner *planner, const struct trace *trace)
{
    return trace->exists && S_ISREG(trace->status.st_mode) && !planner_is_exposed(planner, trace) &&
           !is_concealed(planner, trace->end) &&
           planner_first_visit(planner, &planner->covered, trace->end);
}

static struct result cover_by_content(struct cover_planner *planner, const char *const *paths,
                                      struct error *err)
{
    TEXTS_FOREACH (path, paths) {
        struct trace trace = trace_path(&planner->arena, path);

        if (claim(planner, &trace))
            TRY(judge_and_cover(planner, path, &trace, false, err));
    }
    return RESULT_OK;
}

static void announce_rest(struct cover_planner *planner, const struct volume_scan *scan)
{
    struct arena *arena = supervisor_arena(planner->supervisor);

    if (planner->project_cover_count > NAMES_SHOWN_MAX)
        texts_add(arena, planner->withheld,
                  arena_printf(arena, "%zu more in the project",
                               planner->project_cover_count - NAMES_SHOWN_MAX));
    if (planner->project_cover_count && scan->lacks_libgit2)
        supervisor_notice(planner->supervisor, "git's objects cannot be read" LACKS_LIBGIT2);
    if (scan->is_incomplete)
        supervisor_notice(planner->supervisor,
                          arena_printf(arena,
                                       "%s is too large to search in full for .env files and keys; "
                                       "list any in its deeper folders under 'hide'",
                                       shown_name(planner, planner->project)));
}

struct result cover_project(struct cover_planner *planner, struct error *err)
{
    struct inspection *inspection = &planner->search->inspection;

    TRY(project_search_finish(planner->search, err));
    TEXTS_FOREACH (path, planner->secret_sources) {
        struct trace trace = trace_path(&planner->arena, path);

        TRY(judge_and_cover(planner, path, &trace, true, err));
    }
    TRY(cover_by_content(planner, inspection->scan.redacted, err));
    TRY(cover_by_content(planner, inspection->scan.outward_links, err));
    TEXTS_FOREACH (path, inspection->scan.hidden) {
        struct trace trace = trace_path(&planner->arena, path);

        if (claim(planner, &trace))
            TRY(hide(planner, &trace, err));
    }
    announce_rest(planner, &inspection->scan);
    return RESULT_OK;
}

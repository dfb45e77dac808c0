/* Gives each default cover its treatment, and follows links out of the covered folders. */
#include <dirent.h>
#include <errno.h>

#include "supervisor/modes/wrap/covers/planner.h"
#include "supervisor/modes/wrap/init/plan.h"

enum {
    /* How deep a covered folder is searched for links that lead out of it. */
    SEARCH_DEPTH = 2
};

/* `depth` is 0 for a default cover itself, and counts the folders below one. */
static struct result cover_path(struct cover_planner *planner, const struct default_cover *cover,
                                int depth, struct error *err);

/* A dotfile manager fills a folder with links to files elsewhere, and those need covers too. */
/* NOLINTNEXTLINE(misc-no-recursion): SEARCH_DEPTH ends it */
static struct result cover_contents(struct cover_planner *planner,
                                    const struct default_cover *cover, const char *folder,
                                    int depth, struct error *err)
{
    DIR *entries = opendir(folder);
    struct result result = RESULT_OK;
    size_t count = 0;

    if (!entries)
        return errno == ENOMEM || errno == EMFILE ? error_errno(err, "cannot read %s", folder)
                                                  : RESULT_OK;
    for (const struct dirent *entry; !result_failed(result) && (entry = readdir(entries));) {
        struct default_cover part = {
            .path = arena_printf(&planner->arena, "%s/%s", folder, entry->d_name),
            .treatment = cover->treatment,
            .reservation = cover->treatment == TREAT_START_UP ? RESERVE_FILE : RESERVE_NOTHING,
            .is_unannounced = cover->is_unannounced || cover->treatment == TREAT_HIDE};

        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (count++ == 0 && depth == 0 && cover->treatment == TREAT_HIDE)
            planner_announce(planner, cover, "");
        if (cover->treatment == TREAT_START_UP || entry->d_type != DT_REG)
            result = cover_path(planner, &part, depth + 1, err);
    }
    closedir(entries);
    return result;
}

/* Missing folders above the path become ordinary folders, which the command can use. */
static struct result reserve_if_missing(struct cover_planner *planner,
                                        const struct default_cover *cover, struct trace *trace,
                                        struct error *err)
{
    if (cover->reservation == RESERVE_NOTHING || planner->reservations->lock < 0)
        return RESULT_OK;
    for (const char *tried = ""; trace->is_missing && strcmp(trace->end, tried) != 0 &&
                                 !path_within(trace->end, planner->reservations->folder.text);) {
        tried = trace->end;
        TRY(reserve(planner->reservations, tried,
                    cover->reservation == RESERVE_FOLDER || trace->is_cut_short, err));
        *trace = trace_path(&planner->arena, cover->path);
    }
    return RESULT_OK;
}

/* The target of a link in a covered folder is covered too, unless it is clearly no credential: a
 * program, another user's file, or a folder that the command needs. */
static bool should_follow_link(const struct cover_planner *planner,
                               const struct default_cover *cover, const struct trace *trace)
{
    if (trace->is_missing)
        return planner->home && path_within(trace->end, planner->home);
    return trace->exists && trace->status.st_uid == geteuid() &&
           !planner_command_needs(planner, trace->end) &&
           (cover->treatment == TREAT_START_UP ||
            (!texts_contain(planner->kept, span_of(cover->path)) &&
             !(S_ISREG(trace->status.st_mode) && trace->status.st_mode & S_IXUSR)));
}

static bool is_hiding(enum place_treatment treatment)
{
    return treatment == TREAT_HIDE || treatment == TREAT_HIDE_FILE || treatment == TREAT_SHADOW;
}

static void add_default_cover(struct cover_planner *planner, enum place_treatment treatment,
                              const struct trace *trace)
{
    planner_pin_path(planner, trace);
    if (!is_hiding(treatment)) {
        planner_add_cover(planner, &planner->read_only_covers, WRAP_COVER, COVER_READ_ONLY,
                          trace->end);
        return;
    }
    texts_add(&planner->arena, &planner->concealed, trace->end);
    planner_add_cover(planner, &planner->hiding_covers, WRAP_COVER,
                      treatment == TREAT_SHADOW ? COVER_SHADOW : COVER_HIDE, trace->end);
}

/* NOLINTNEXTLINE(misc-no-recursion): SEARCH_DEPTH ends it */
static struct result cover_path(struct cover_planner *planner, const struct default_cover *cover,
                                int depth, struct error *err)
{
    struct trace trace = trace_path(&planner->arena, cover->path);
    enum place_treatment treatment = cover->treatment;

    if (planner_is_exposed(planner, &trace) || path_within(trace.end, "/run") ||
        (depth && !should_follow_link(planner, cover, &trace)))
        return RESULT_OK;
    TRY(reserve_if_missing(planner, cover, &trace, err));
    if (cover->reservation != RESERVE_NOTHING && !trace.exists)
        planner_pin_path(planner, &trace);
    if (trace.links && planner->home && path_within(trace.end, planner->reservations->folder.text))
        texts_add(&planner->arena, &planner->reserved, trace.links[texts_count(trace.links) - 1]);
    if (!trace.exists || S_ISCHR(trace.status.st_mode) ||
        !planner_first_visit(planner, &planner->covered, trace.end))
        return RESULT_OK;
    if (treatment == TREAT_SETTINGS || treatment == TREAT_NPMRC || treatment == TREAT_XML)
        return show_redacted(planner, cover, &trace, err);

    bool hides = is_hiding(treatment);
    bool is_folder = S_ISDIR(trace.status.st_mode);

    if (treatment == TREAT_HIDE_FILE && is_folder)
        return RESULT_OK;
    if (hides && planner_command_needs(planner, trace.end))
        return error_usage(err,
                           "%s usually holds credentials, and cannot be hidden from a command that "
                           "works in it; run keyweir from another folder, or add it to 'expose'",
                           cover->path);
    /* A file that a variable names may be in the project, whose repository must stay visible. */
    if (cover->variable && treatment == TREAT_HIDE && !is_folder) {
        planner_pin_path(planner, &trace);
        TRY(planner_hide_or_block(planner, trace.end, err));
    } else if (depth == 0 || trace.links) {
        add_default_cover(planner, treatment, &trace);
    }
    if (treatment == TREAT_SHADOW || (hides && !is_folder))
        planner_announce(planner, cover, "");
    else if (is_folder && depth < SEARCH_DEPTH)
        return cover_contents(planner, cover, trace.end, depth, err);
    return treatment == TREAT_START_UP ? show_redacted(planner, cover, &trace, err) : RESULT_OK;
}

/* Covers the files that start-up files source or read keys from. The list grows during the loop,
 * since a sourced file may source others. */
static struct result cover_sourced(struct cover_planner *planner, struct error *err)
{
    for (size_t i = 0; planner->redactor.sourced_files && planner->redactor.sourced_files[i]; i++) {
        struct default_cover cover = {.path = planner->redactor.sourced_files[i],
                                      .treatment = TREAT_START_UP};

        TRY(cover_path(planner, &cover, 0, err));
    }
    if (planner->redactor.has_too_many_paths)
        supervisor_notice(
            planner->supervisor,
            arena_printf(&planner->arena,
                         "your start-up files source more than %d files; the rest are "
                         "not covered, so list those with keys under 'hide'",
                         SOURCED_MAX));
    TEXTS_FOREACH (path, planner->redactor.key_files)
        TRY(cover_path(planner, &(struct default_cover){.path = path, .treatment = TREAT_HIDE_FILE},
                       0, err));
    return RESULT_OK;
}

struct result cover_credentials(struct cover_planner *planner, const struct default_cover *defaults,
                                struct error *err)
{
    for (const struct default_cover *cover = defaults; cover; cover = cover->next)
        if (cover->treatment != TREAT_KEEP)
            TRY(cover_path(planner, cover, 0, err));
    for (const struct default_cover *cover = defaults; cover; cover = cover->next)
        if (cover->treatment == TREAT_KEEP)
            TRY(cover_path(planner, cover, 0, err));
    return cover_sourced(planner, err);
}

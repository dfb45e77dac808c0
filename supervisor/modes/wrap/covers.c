#include "supervisor/modes/wrap/covers.h"

#include <dirent.h>
#include <errno.h>

#include "base/file.h"
#include "base/folders.h"
#include "parsers/redactor.h"
#include "supervisor/covers.h"
#include "supervisor/modes/wrap/defaults.h"
#include "supervisor/modes/wrap/init/plan.h"
#include "supervisor/modes/wrap/trace.h"
#include "supervisor/repository.h"

enum {
    REDACTED_SIZE_MAX = 4 << 20,
    /* How far a covered folder is searched for links that lead out of it. */
    SEARCH_DEPTH = 2,
};

struct planner {
    struct supervisor *supervisor;
    struct arena arena;
    struct reservations *reservations;
    const char ***withheld;
    const char *home; /* both with links followed; NULL if there is none */
    const char *here;
    const char **exposed;
    const char **kept; /* what stays within a covered folder: exposed paths, and links to them */
    const char **concealed; /* what default covers hide, whole or in part */
    const char **reserved;  /* what is there only while commands run */
    struct redactor redactor;
    struct table pinned;
    struct table covered;
    /* In the order in which they are carried out. */
    struct buffer pins;
    struct buffer protections;
    struct buffer hidings;
};

static void planner_free(struct planner *planner)
{
    redactor_close(&planner->redactor);
    table_forget(&planner->pinned);
    table_forget(&planner->covered);
    buffer_free(&planner->pins);
    buffer_free(&planner->protections);
    buffer_free(&planner->hidings);
    arena_free(&planner->arena);
}

static bool is_new(struct planner *planner, struct table *table, const char *path)
{
    if (table_get(table, span_of(path)))
        return false;
    planner->arena.failed |= result_failed(table_put(table, span_of(path), table));
    return true;
}

static void pin(struct planner *planner, const char *const *paths)
{
    TEXTS_FOREACH (path, paths)
        if (is_new(planner, &planner->pinned, path) &&
            access(arena_printf(&planner->arena, "%.*s/", (int)(strrchr(path, '/') - path), path),
                   W_OK) == 0)
            cover_encode(&planner->pins, WRAP_COVER,
                         &(struct cover){.kind = COVER_PIN, .path = path, .is_on_link = true});
}

/* Else the command could move a folder or a link aside, and leave a file of its own where keyweir
 * or a shell will look next. */
static void pin_the_way(struct planner *planner, const struct trace *trace)
{
    pin(planner, trace->folders);
    pin(planner, trace->links);
}

/* The given paths that lie below `folder`, relative to it. */
static const char **names_within(struct planner *planner, const char *folder,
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

/* A cover that leaves the exposed paths within it as they are. */
static void add_cover(struct planner *planner, struct buffer *plan, const char *field,
                      enum cover_kind kind, const char *path)
{
    cover_encode(plan, field,
                 &(struct cover){.kind = kind,
                                 .path = path,
                                 .names = names_within(planner, path, planner->kept)});
}

static struct result hide_or_block(struct planner *planner, const char *path, struct error *err)
{
    const char **tracked;

    TRY(covers_list_tracked(planner->supervisor, path, &tracked, err));
    cover_encode(&planner->hidings, WRAP_COVER,
                 &(struct cover){.kind = tracked ? COVER_BLOCK : COVER_HIDE,
                                 .path = path,
                                 .names = names_within(planner, path, tracked)});
    return RESULT_OK;
}

/* Exposes the name, and not what a link of that name leads to: an earlier command may have pointed
 * it at another credential. Agents' sockets are commonly reached through links, so those count. */
static void expose(struct planner *planner, const char *path)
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
    pin_the_way(planner, &trace);
    texts_add(arena, &planner->exposed, trace.end);
    texts_add(arena, &planner->kept, trace.end);
    TEXTS_FOREACH (link, trace.links)
        texts_add(arena, &planner->kept, link);
}

static bool is_exposed(const struct planner *planner, const struct trace *trace)
{
    TEXTS_FOREACH (exposed, planner->exposed) {
        if (path_within(trace->end, exposed))
            return true;
        TEXTS_FOREACH (link, trace->links)
            if (path_within(link, exposed))
                return true;
    }
    return false;
}

static bool holds_home_or_work(const struct planner *planner, const char *folder)
{
    return (planner->home && path_within(planner->home, folder)) ||
           path_within(planner->here, folder);
}

static void announce(struct planner *planner, const struct default_cover *cover, const char *what)
{
    struct arena *arena = supervisor_arena(planner->supervisor);
    const char *below = planner->home ? path_within(cover->path, planner->home) : NULL;

    if (!cover->is_unannounced)
        texts_add(
            arena, planner->withheld,
            arena_printf(arena, "%s%s%s", what, below ? "~" : "", below ? below : cover->path));
}

static struct result redact(struct planner *planner, enum treatment treatment, const char *file,
                            struct span text, struct redacted_file *out, struct error *err)
{
    enum settings_format format = treatment == TREAT_XML     ? FORMAT_XML
                                  : treatment == TREAT_NPMRC ? FORMAT_NPMRC
                                                             : FORMAT_KEY_VALUE;

    return treatment == TREAT_START_UP
               ? redactor_clean_start_up(&planner->redactor, file, text, out, err)
               : redactor_clean_settings(&planner->redactor, file, format, text, out, err);
}

/* Leaves a file alone that has no credentials. */
static struct result show_redacted(struct planner *planner, const struct default_cover *cover,
                                   const struct trace *trace, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer concealed = {0};
    struct redacted_file redacted;

    /* A start-up folder may hold programs, which are no scripts. */
    if (!S_ISREG(trace->status.st_mode) || access(trace->end, R_OK) < 0 ||
        (cover->treatment == TREAT_START_UP && trace->status.st_size > REDACTED_SIZE_MAX))
        return RESULT_OK;
    if (result_failed(file_read(trace->end, REDACTED_SIZE_MAX, &text, err)))
        return error_set(err, "%s; to leave it unchecked for keys, add it to 'expose'", err->text);
    if (!text.len)
        return RESULT_OK;
    TRY(redact(planner, cover->treatment, trace->end, buffer_span(&text), &redacted, err));

    bool had_secrets =
        leases_conceal(supervisor_leases(planner->supervisor), redacted.text, &concealed);

    if (concealed.failed)
        return error_no_memory(err);
    if (!redacted.had_keys && !had_secrets)
        return RESULT_OK;

    const char *copy =
        arena_printf(&planner->arena, WRAP_FOLDER "/redacted/%zu", planner->covered.count);

    pin_the_way(planner, trace);
    wrap_plan_add_file(&planner->protections, WRAP_FILE, copy, buffer_span(&concealed));
    cover_encode(&planner->protections, WRAP_COVER,
                 &(struct cover){.kind = COVER_REPLACE, .path = trace->end, .source = copy});
    texts_add(&planner->arena, &planner->concealed, trace->end);
    announce(planner, cover, "the keys found in ");
    return RESULT_OK;
}

static struct result cover_default(struct planner *planner, const struct default_cover *cover,
                                   int depth, struct error *err);

/* A dotfile manager fills such a folder with links to files that lie elsewhere. */
/* NOLINTNEXTLINE(misc-no-recursion): SEARCH_DEPTH ends it */
static struct result cover_contents(struct planner *planner, const struct default_cover *cover,
                                    const char *folder, int depth, struct error *err)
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
            announce(planner, cover, "");
        if (cover->treatment == TREAT_START_UP || entry->d_type != DT_REG)
            result = cover_default(planner, &part, depth + 1, err);
    }
    closedir(entries);
    return result;
}

/* Folders that are missing above it are made as they usually are, so the command can use them. */
static struct result reserve_if_missing(struct planner *planner, const struct default_cover *cover,
                                        struct trace *trace, struct error *err)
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

/* What a link in a covered folder leads to is covered too, unless it is plainly something else: a
 * program, or a folder that the command needs. */
static bool is_part_of_folder(const struct planner *planner, const struct default_cover *cover,
                              const struct trace *trace)
{
    if (trace->is_missing)
        return planner->home && path_within(trace->end, planner->home);
    return trace->exists && trace->status.st_uid == geteuid() &&
           !holds_home_or_work(planner, trace->end) &&
           (cover->treatment == TREAT_START_UP ||
            (!texts_contain(planner->kept, span_of(cover->path)) &&
             !(S_ISREG(trace->status.st_mode) && trace->status.st_mode & S_IXUSR)));
}

/* NOLINTNEXTLINE(misc-no-recursion): SEARCH_DEPTH ends it */
static struct result cover_default(struct planner *planner, const struct default_cover *cover,
                                   int depth, struct error *err)
{
    struct trace trace = trace_path(&planner->arena, cover->path);
    enum treatment treatment = cover->treatment;

    if (is_exposed(planner, &trace) || path_within(trace.end, "/run") ||
        (depth && !is_part_of_folder(planner, cover, &trace)))
        return RESULT_OK;
    TRY(reserve_if_missing(planner, cover, &trace, err));
    if (cover->reservation != RESERVE_NOTHING && !trace.exists)
        pin_the_way(planner, &trace);
    if (trace.links && planner->home && path_within(trace.end, planner->reservations->folder.text))
        texts_add(&planner->arena, &planner->reserved, trace.links[texts_count(trace.links) - 1]);
    if (!trace.exists || S_ISCHR(trace.status.st_mode) ||
        !is_new(planner, &planner->covered, trace.end))
        return RESULT_OK;
    if (treatment == TREAT_SETTINGS || treatment == TREAT_NPMRC || treatment == TREAT_XML)
        return show_redacted(planner, cover, &trace, err);

    bool hides =
        treatment == TREAT_HIDE || treatment == TREAT_HIDE_FILE || treatment == TREAT_SHADOW;
    bool is_folder = S_ISDIR(trace.status.st_mode);

    if (treatment == TREAT_HIDE_FILE && is_folder)
        return RESULT_OK;
    if (hides && holds_home_or_work(planner, trace.end))
        return error_usage(err,
                           "%s usually holds credentials, and cannot be hidden from a command that "
                           "works in it; run keyweir from another folder, or add it to 'expose'",
                           cover->path);
    /* Such a file may well lie in the project, whose repository the command needs. */
    if (cover->variable && treatment == TREAT_HIDE && !is_folder) {
        pin_the_way(planner, &trace);
        TRY(hide_or_block(planner, trace.end, err));
    } else if (depth == 0 || trace.links) {
        if (hides)
            texts_add(&planner->arena, &planner->concealed, trace.end);
        pin_the_way(planner, &trace);
        add_cover(planner, hides ? &planner->hidings : &planner->protections, WRAP_COVER,
                  treatment == TREAT_SHADOW ? COVER_SHADOW
                  : hides                   ? COVER_HIDE
                                            : COVER_READ_ONLY,
                  trace.end);
    }
    if (treatment == TREAT_SHADOW || (hides && !is_folder))
        announce(planner, cover, "");
    else if (is_folder && depth < SEARCH_DEPTH)
        return cover_contents(planner, cover, trace.end, depth, err);
    return treatment == TREAT_START_UP ? show_redacted(planner, cover, &trace, err) : RESULT_OK;
}

/* The list grows meanwhile, by what those files source in turn. */
static struct result cover_sourced(struct planner *planner, struct error *err)
{
    for (size_t i = 0; planner->redactor.sourced_files && planner->redactor.sourced_files[i]; i++) {
        struct default_cover cover = {.path = planner->redactor.sourced_files[i],
                                      .treatment = TREAT_START_UP};

        TRY(cover_default(planner, &cover, 0, err));
    }
    if (planner->redactor.has_too_many_paths)
        supervisor_notice(
            planner->supervisor,
            arena_printf(&planner->arena,
                         "your start-up files source more than %d files; the rest are "
                         "not covered, so list those with keys under 'hide'",
                         SOURCED_MAX));
    TEXTS_FOREACH (path, planner->redactor.key_files)
        TRY(cover_default(
            planner, &(struct default_cover){.path = path, .treatment = TREAT_HIDE_FILE}, 0, err));
    return RESULT_OK;
}

static void cover_repository(struct planner *planner, const struct repository *repository,
                             enum cover_kind kind, const char *reason)
{
    struct trace trace = trace_path(&planner->arena, repository->common_folder);

    if (!trace.exists || is_exposed(planner, &trace) || holds_home_or_work(planner, trace.end) ||
        !is_new(planner, &planner->covered, trace.end))
        return;
    pin_the_way(planner, &trace);
    add_cover(planner, &planner->hidings, WRAP_COVER, kind, trace.end);
    supervisor_notice(planner->supervisor,
                      arena_printf(&planner->arena,
                                   "%s is %s; to use git there, add it to 'expose'", trace.end,
                                   reason));
}

static bool stays(const struct planner *planner, const char *path)
{
    TEXTS_FOREACH (kept, planner->kept)
        if (path_within(path, kept))
            return true;
    return false;
}

/* A repository of dotfiles has the keys in its objects, and git would commit the covers as changes.
 * The files themselves must stay readable, for shells and package managers. */
static struct result cover_repositories(struct planner *planner, struct error *err)
{
    struct arena *arena = &planner->arena;
    struct repository repository;

    TEXTS_FOREACH (path, planner->concealed) {
        const char **tracked = NULL;

        if (repository_find(arena, path, &repository))
            TRY(repository_tracked(arena, &repository, path, &tracked, err));
        TEXTS_FOREACH (file, tracked)
            if (!stays(planner, file)) {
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

/* These come last, and `expose` does not lift them. */
static struct result cover_own(struct planner *planner, enum cover_kind kind,
                               const char *const *paths, struct error *err)
{
    TEXTS_FOREACH (path, paths) {
        struct trace trace = trace_path(&planner->arena, path);

        if (!trace.exists)
            continue;
        TEXTS_FOREACH (exposed, planner->exposed)
            if (path_within(exposed, trace.end))
                return error_usage(err,
                                   "'expose' has %s, but it lifts only default covers, and %s is "
                                   "keyweir's own, a secret's file or under 'hide'; remove it",
                                   exposed, path);
        pin_the_way(planner, &trace);
        if (kind == COVER_HIDE)
            TRY(hide_or_block(planner, trace.end, err));
        else
            cover_encode(&planner->hidings, WRAP_COVER,
                         &(struct cover){.kind = kind, .path = trace.end});
    }
    return RESULT_OK;
}

static struct result note_exceptions(struct planner *planner, const struct default_cover *defaults,
                                     struct error *err)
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

        /* Not where a link leads: an earlier command may have pointed it at a credential. */
        TEXTS_FOREACH (link, trace.links)
            if (span_ends_with(span_of(cover->path), span_of(strrchr(link, '/'))))
                texts_add(&planner->arena, &planner->kept, link);
        if (trace.exists && strstr(strrchr(trace.end, '/'), "known_hosts"))
            texts_add(&planner->arena, &planner->kept, trace.end);
    }
    if (texts_contain(planner->exposed, SPAN("/run")))
        return error_usage(err,
                           "'expose' cannot have all of /run; name the socket or folder in it");
    return RESULT_OK;
}

static struct result find_places(struct planner *planner, struct error *err)
{
    struct error ignored;
    struct path home;

    planner->here = trace_path(&planner->arena, ".").end;
    if (result_failed(folder_home(&home, &ignored)))
        return RESULT_OK;

    struct trace trace = trace_path(&planner->arena, home.text);

    if (!trace.exists)
        return RESULT_OK;
    planner->home = trace.end;
    return reservations_open(planner->reservations, planner->home, err);
}

/* What the parser of start-up files may know of our variables: those that the command gets too, and
 * those that name a file or a folder. The others may hold keys. */
static const char **variables_without_keys(struct arena *arena, const char *const *command_env)
{
    const char **variables = NULL;

    TEXTS_FOREACH (variable, environ) {
        const char *equals = strchr(variable, '=');

        if (equals &&
            (texts_contain(command_env, span_of(variable)) || access(equals + 1, F_OK) == 0))
            texts_add(arena, &variables, variable);
    }
    return variables;
}

struct result wrap_covers_plan(struct supervisor *supervisor, struct reservations *reservations,
                               const char *const *env, struct buffer *plan, const char ***withheld,
                               struct error *err)
{
    CLEANUP(planner_free)
    struct planner planner = {
        .supervisor = supervisor, .reservations = reservations, .withheld = withheld};
    struct covered_paths own;

    TRY(covers_list(supervisor, &own, err));
    TRY(find_places(&planner, err));
    planner.redactor =
        (struct redactor){.arena = &planner.arena,
                          .home = planner.home,
                          .command_env = env,
                          .host_env = variables_without_keys(&planner.arena, env),
                          .exposed_names = supervisor_spec(supervisor)->sandbox->expose_variables};
    if (planner.home)
        texts_add(supervisor_arena(supervisor), &own.protected, reservations->folder.text);

    const struct default_cover *defaults =
        default_covers(&planner.arena, planner.home, supervisor_command(supervisor));

    TRY(note_exceptions(&planner, defaults, err));
    add_cover(&planner, plan, WRAP_RUN_COVER, COVER_SHADOW, "/run");
    for (const struct default_cover *cover = defaults; cover; cover = cover->next)
        if (cover->treatment != TREAT_KEEP)
            TRY(cover_default(&planner, cover, 0, err));
    for (const struct default_cover *cover = defaults; cover; cover = cover->next)
        if (cover->treatment == TREAT_KEEP)
            TRY(cover_default(&planner, cover, 0, err));
    TRY(cover_sourced(&planner, err));
    TRY(cover_repositories(&planner, err));
    TRY(cover_own(&planner, COVER_READ_ONLY, own.protected, err));
    TRY(cover_own(&planner, COVER_HIDE, own.hidden, err));
    buffer_add(plan, buffer_span(&planner.pins));
    buffer_add(plan, buffer_span(&planner.protections));
    buffer_add(plan, buffer_span(&planner.hidings));
    return planner.arena.failed || supervisor_arena(supervisor)->failed || planner.pins.failed ||
                   planner.protections.failed || planner.hidings.failed
               ? error_no_memory(err)
               : RESULT_OK;
}

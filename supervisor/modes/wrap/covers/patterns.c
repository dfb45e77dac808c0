/* Finds what the patterns of `hide` and `expose` match now, and which side files there are. A mount
 * cannot wait for a file. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "policy/covers/path_pattern.h"
#include "policy/covers/side_files.h"
#include "supervisor/modes/wrap/covers/planner.h"

#define ANY_DEPTH "/**/"

enum {
    SEARCHED_NAMES_MAX = 4 * 1000 * 1000,
    MATCHES_MAX = 10 * 1000, /* each takes a mount */
};

struct pattern_search {
    struct arena *arena;
    const char *key;
    bool takes_side_files;
    const char *const *patterns;
    const char **folders; /* still to be read */
    const char **matches;
    size_t match_count;
    size_t name_count;
};

/* Such a pattern names no folder to start from. It is meant for the project, not for the host. */
static bool is_unanchored(const char *pattern)
{
    return span_starts_with(span_of(pattern), SPAN(ANY_DEPTH));
}

static bool is_skipped(const char *path)
{
    static const char *const paths[] = {"/proc", "/sys", "/dev", NULL};

    return texts_contain(paths, span_of(path)) ||
           span_ends_with(span_of(path), SPAN("/.git/objects"));
}

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_side_file_of_match(const char *path, const char *pattern)
{
    struct path owner;

    for (size_t cursor = 0; side_file_next_owner(path, &cursor, &owner);)
        if (path_pattern_match(pattern, owner.text).matches)
            return true;
    return false;
}

static void consider(struct pattern_search *search, const char *path, bool may_be_folder)
{
    bool matches = false;
    bool may_match_below = false;
    bool may_be_side_file =
        search->takes_side_files && is_side_file(span_of(basename(path))) && !is_folder(path);

    TEXTS_FOREACH (pattern, search->patterns) {
        struct path_match match = path_pattern_match(pattern, path);

        matches |= match.matches || (may_be_side_file && is_side_file_of_match(path, pattern));
        may_match_below |= match.progress != 0;
    }
    search->match_count += matches;
    if (matches || (may_be_folder && may_match_below && !is_skipped(path)))
        texts_add(search->arena, matches ? &search->matches : &search->folders,
                  arena_printf(search->arena, "%s", path));
}

static void read_folder(struct pattern_search *search, const char *folder)
{
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    struct error ignored;
    struct path path;

    if (!entries) {
        search->arena->failed |= errno == ENOMEM || errno == EMFILE;
        return;
    }
    fd_move(&fd);
    for (const struct dirent *entry; (entry = readdir(entries)); search->name_count++)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            !result_failed(
                path_format(&path, &ignored, "%s/%s", folder[1] ? folder : "", entry->d_name)))
            consider(search, path.text, entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN);
    closedir(entries);
}

static struct result search_from(struct pattern_search *search, const char *start,
                                 struct error *err)
{
    search->folders = NULL;
    consider(search, start, true);
    for (size_t i = 0; search->folders && search->folders[i]; i++) {
        read_folder(search, search->folders[i]);
        if (search->name_count > SEARCHED_NAMES_MAX || search->match_count > MATCHES_MAX)
            return error_usage(
                err,
                "under wrap, the patterns of '%s' may match %d paths and be tried on "
                "%d, and these take more; narrow them, or name folders",
                search->key, MATCHES_MAX, SEARCHED_NAMES_MAX);
    }
    return RESULT_OK;
}

/* The folder before the pattern's first wildcard. */
static const char *anchor_of(struct arena *arena, const char *pattern)
{
    CLEANUP(buffer_free) struct buffer folder = {0};
    size_t len = 0;

    for (const char *at = pattern; *at && !strchr("*?[", *at); at++) {
        len = *at == '/' ? folder.len : len;
        at += at[0] == '\\' && at[1];
        buffer_add(&folder, span_bytes(at, 1));
    }
    arena->failed |= folder.failed;
    return len ? arena_printf(arena, "%.*s", (int)len, buffer_text(&folder)) : "/";
}

static struct result search_anchored(struct pattern_search *search, const char *const *patterns,
                                     struct error *err)
{
    TEXTS_FOREACH (pattern, patterns) {
        const char *one[] = {pattern, NULL};

        search->patterns = one;

        struct result result = is_unanchored(pattern)
                                   ? RESULT_OK
                                   : search_from(search, anchor_of(search->arena, pattern), err);

        search->patterns = NULL;
        TRY(result);
    }
    return RESULT_OK;
}

struct result find_hidden_by_patterns(struct cover_planner *planner, const char ***paths,
                                      struct error *err)
{
    const struct sandbox *sandbox = supervisor_spec(planner->supervisor)->sandbox;
    struct pattern_search search = {
        .arena = &planner->arena, .key = "hide", .takes_side_files = true};
    const char **unanchored = NULL;

    if (!sandbox->hide_patterns)
        return RESULT_OK;
    TRY(search_anchored(&search, sandbox->hide_patterns, err));
    TEXTS_FOREACH (pattern, sandbox->hide_patterns)
        if (is_unanchored(pattern))
            texts_add(&planner->arena, &unanchored, pattern);
    search.patterns = unanchored;

    const char *beside_file =
        trace_path(&planner->arena,
                   arena_printf(&planner->arena, "%.*s.",
                                (int)(basename(sandbox->file) - sandbox->file), sandbox->file))
            .end;

    if (unanchored && !path_within(planner->project, beside_file))
        TRY(search_from(&search, planner->project, err));
    if (unanchored &&
        (path_within(planner->project, beside_file) || !path_within(beside_file, planner->project)))
        TRY(search_from(&search, beside_file, err));
    TEXTS_FOREACH (path, search.matches)
        texts_add(&planner->arena, paths, path);
    supervisor_notice(planner->supervisor,
                      "under wrap, a pattern in 'hide' covers only the files that exist now, and "
                      "none that appear later");
    return RESULT_OK;
}

/* `file` is absolute. */
static void add_side_files_of(struct arena *arena, const char *file, const char ***paths)
{
    const char *folder = arena_printf(arena, "%.*s", (int)(basename(file) - file), file);
    DIR *entries = opendir(folder);
    struct path owner;

    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (!is_side_file(span_of(entry->d_name)))
            continue;

        const char *path = arena_printf(arena, "%s%s", folder, entry->d_name);

        for (size_t cursor = 0; side_file_next_owner(path, &cursor, &owner);)
            if (strcmp(owner.text, file) == 0 && !is_folder(path))
                texts_add(arena, paths, path);
    }
    closedir(entries);
}

void find_side_files(struct cover_planner *planner, const char *const *files, const char ***paths)
{
    TEXTS_FOREACH (file, files) {
        struct trace trace = trace_path(&planner->arena, file);

        if (*file == '/')
            add_side_files_of(&planner->arena, file, paths);
        if (trace.exists && strcmp(trace.end, file) != 0)
            add_side_files_of(&planner->arena, trace.end, paths);
    }
}

struct result keep_exposed_by_patterns(struct cover_planner *planner, struct error *err)
{
    struct pattern_search search = {.arena = &planner->arena, .key = "expose"};

    TRY(search_anchored(&search, supervisor_spec(planner->supervisor)->sandbox->expose_patterns,
                        err));
    TEXTS_FOREACH (path, search.matches)
        texts_add(&planner->arena, &planner->kept, path);
    return RESULT_OK;
}

bool is_exposed_by_pattern(const struct cover_planner *planner, const char *path)
{
    TEXTS_FOREACH (pattern, supervisor_spec(planner->supervisor)->sandbox->expose_patterns)
        if ((!is_unanchored(pattern) || path_within(path, planner->project)) &&
            path_pattern_match(pattern, path).matches)
            return true;
    return false;
}

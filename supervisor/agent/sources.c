#include "supervisor/agent/sources.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/path_trace.h"
#include "policy/files/git_pointer.h"
#include "policy/files/values.h"
#include "policy/files/writers.h"

extern const struct span lock_files_yaml;

enum {
    DEPTH_MAX = 3,
    NAMES_MAX = 20000,
    FILES_READ_MAX = 64,
};

DEFINE_OWNED(DIR, closedir)

struct source_search {
    struct arena *arena;
    const char *project;
    const struct node *kinds; /* conf/lock_files.yaml */
    struct project_sources *found;
    struct named_source **end;
    size_t name_count;
    size_t read_count;
};

/* What lies in these is not the project's own. */
static bool holds_others_packages(const char *name)
{
    static const char *const names[] = {"node_modules", "vendor", "venv",     "target",
                                        "testdata",     "dist",   "fixtures", NULL};

    return name[0] == '.' || texts_contain(names, span_of(name));
}

/* `origin` has all but the source itself. */
static void read_sources(struct source_search *search, const char *path, const char *const *markers,
                         struct named_source origin)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct package_source *sources = NULL;
    struct stat status;
    struct error err;

    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    if (result_failed(
            package_sources_list(fd, origin.file, markers, search->arena, &sources, &err)))
        texts_add(search->arena, &search->found->warnings,
                  arena_printf(search->arena, "%s; so none of the hosts that it names is allowed",
                               err.text));
    for (; sources && (*search->end = arena_alloc(search->arena, sizeof origin));
         sources = sources->next) {
        **search->end = origin;
        (*search->end)->source = *sources;
        search->end = &(*search->end)->next;
    }
}

static const struct node *kind_of(const struct source_search *search, const char *name)
{
    NODES_FOREACH (kind, search->kinds)
        NODES_FOREACH (pattern, node_get(kind, "names"))
            if (fnmatch(pattern->text, name, 0) == 0)
                return kind;
    return NULL;
}

static void study_file(struct source_search *search, const struct node *kind, const char *path)
{
    const char **markers = NULL;

    ITEMS_FOREACH (preset, node_get(kind, "presets"))
        if (!texts_contain(search->found->presets, span_of(preset->text)))
            texts_add(search->arena, &search->found->presets, preset->text);
    ITEMS_FOREACH (marker, node_get(kind, "sources"))
        texts_add(search->arena, &markers, marker->text);
    if (markers && search->read_count++ < FILES_READ_MAX)
        read_sources(search, path, markers,
                     (struct named_source){.file = path + strlen(search->project) + 1});
}

static void search_folder(struct source_search *search, const char *path, const char ***below)
{
    OWNED(closedir) DIR *folder = opendir(path);
    struct stat status;

    for (const struct dirent *entry;
         folder && search->name_count++ < NAMES_MAX && (entry = readdir(folder));) {
        const struct node *kind = kind_of(search, entry->d_name);
        bool is_folder = entry->d_type == DT_UNKNOWN ? fstatat(dirfd(folder), entry->d_name,
                                                               &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                                                           S_ISDIR(status.st_mode)
                                                     : entry->d_type == DT_DIR;

        if (is_folder && !holds_others_packages(entry->d_name))
            texts_add(search->arena, below,
                      arena_printf(search->arena, "%s/%s", path, entry->d_name));
        else if (!is_folder && kind)
            study_file(search, kind, arena_printf(search->arena, "%s/%s", path, entry->d_name));
    }
}

/* The way from a work tree to its repository's own folder. */
struct git_way {
    const char *end;
    const char **pointers; /* the files and links that have been followed */
};

static void follow_links(struct arena *arena, const char *path, struct git_way *way)
{
    struct trace trace = trace_path(arena, path);

    TEXTS_FOREACH (link, trace.links)
        texts_add(arena, &way->pointers, link);
    way->end = trace.end;
}

/* Goes on to where the file `name` in `folder` leads, if it is there, as in a linked worktree. */
static void follow_pointer(struct arena *arena, const char *folder, const char *name,
                           struct span prefix, struct git_way *way)
{
    const char *file = arena_printf(arena, "%s/%s", folder, name);
    const char *path = git_pointer_read(arena, file, prefix);

    if (!path)
        return;
    texts_add(arena, &way->pointers, file);
    follow_links(arena, path[0] == '/' ? path : arena_printf(arena, "%s/%s", folder, path), way);
}

static struct result find_remotes(struct source_search *search, struct error *err)
{
    struct arena *arena = search->arena;
    struct git_way way = {0};
    bool is_way_in_doubt;
    bool is_in_doubt;

    follow_links(arena, arena_printf(arena, "%s/.git", search->project), &way);
    follow_pointer(arena, search->project, ".git", SPAN("gitdir: "), &way);
    follow_pointer(arena, way.end, "commondir", SPAN(""), &way);
    if (access(way.end, F_OK) < 0)
        return RESULT_OK;
    TRY(writers_could_link(way.pointers, way.end, &is_way_in_doubt, err));
    TRY(writers_could_set_remotes(way.end, &is_in_doubt, err));
    is_in_doubt |= is_way_in_doubt;
    if (!is_way_in_doubt)
        search->found->repository = way.end;
    read_sources(search, arena_printf(arena, "%s/config", way.end), NULL,
                 (struct named_source){
                     .file = ".git/config", .is_remote = true, .is_users_own = !is_in_doubt});
    return RESULT_OK;
}

struct result project_sources_find(const char *project, struct arena *arena,
                                   struct project_sources *found, struct error *err)
{
    struct source_search search = {
        .arena = arena, .project = project, .found = found, .end = &found->named};
    const char **level = NULL;

    *found = (struct project_sources){.repository = arena_printf(arena, "%s/.git", project)};
    TRY(document_parse("lock_files.yaml", lock_files_yaml, arena, &search.kinds, err));
    TRY(find_remotes(&search, err));
    texts_add(arena, &level, project);
    /* The nearest folders first, since the search has limits. */
    for (int depth = 0; depth <= DEPTH_MAX; depth++) {
        const char **below = NULL;

        TEXTS_FOREACH (folder, level)
            search_folder(&search, folder, &below);
        level = below;
    }
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

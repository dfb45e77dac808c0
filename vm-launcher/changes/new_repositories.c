#include "vm-launcher/changes/new_repositories.h"

#include <errno.h>
#include <stdio.h>

#include "base/fd_io.h"
#include "policy/covers/treatment.h"
#include "vm-launcher/changes/harmless_config.h"

enum {
    CONFIG_SIZE_MAX = 256 << 10,
    NEW_REPOSITORIES_MAX = 1000,
    /* In the summary. */
    LOSSES_SHOWN_MAX = 5,
    NAME_SHOWN_LEN = 120,
};

static bool is_missing_on_host(const struct run_entry *entry, const char *name)
{
    return !entry->volume->is_private && !entry->volume->is_read_only && entry->parent &&
           entry->skip == SKIP_RUN_BY_GIT && S_ISREG(entry->guest.mode) && !entry->host.mode &&
           !entry->origin && S_ISDIR(entry->parent->host.mode) &&
           !strcmp(last_name(entry->key), name);
}

/* Only in such a folder will no later guest reach the settings or the hooks. */
static bool is_guarded_git_folder(struct run *run, const char *folder)
{
    static const char *const guarded[] = {"config", "commondir", "hooks", NULL};

    TEXTS_FOREACH (name, guarded) {
        const char *path = arena_printf(&run->arena, "%s/%s", folder, name);
        struct treatment treatment =
            treatment_of(&run->plan.rules, path, S_IFREG, &own_files_probe);

        if (!treatment.is_run_by_git || treatment.is_hidden ||
            (strcmp(name, "hooks") != 0 && place_exists(on_host(path))))
            return false;
    }
    return strstr(arena_printf(&run->arena, "%s/", folder), "/.git/") &&
           is_git_folder(span_of(folder), &own_files_probe);
}

/* The way from one folder to another, both absolute. */
static const char *relative_path(struct arena *arena, const char *from, const char *to)
{
    const char *up = "";

    for (; !path_within(to, from); from = path_resolve(arena, span_of(from), ".."))
        up = arena_printf(arena, "%s../", up);

    const char *down = path_within(to, from);

    return *down ? arena_printf(arena, "%s%s", up, down + 1)
                 : arena_printf(arena, "%.*s", (int)strlen(up) - 1, up);
}

/* The folder that a guest's .git file names by a relative path, or NULL. */
static const char *folder_named_by(struct run *run, const struct run_entry *git_file)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    const struct span start = SPAN("gitdir: ");

    if (result_failed(place_read(shadow_of(run, git_file), PATH_MAX, &bytes)) ||
        !span_starts_with(buffer_span(&bytes), start))
        return NULL;

    struct span rest = span_after(buffer_span(&bytes), start.len);
    const char *path = arena_string(&run->arena, span_split(&rest, '\n'));

    return path && *path != '/'
               ? path_resolve(&run->arena, span_of(git_file->parent->host_path), path)
               : NULL;
}

static bool create(struct run *run, const struct run_entry *entry, struct span text)
{
    AUTO_CLOSE int folder = place_open_parent(on_host(entry->host_path));
    struct file_place place = {.folder = folder, .path = last_name(entry->key)};
    AUTO_CLOSE int fd = folder < 0 ? -1 : place_open(place, O_WRONLY | O_CREAT | O_EXCL);
    const struct file_state *above = &entry->parent->host;

    if (fd >= 0 && !result_failed(fd_write_all(fd, text)) && fchmod(fd, 0644) == 0 &&
        (geteuid() != 0 || fchown(fd, above->owner, above->group) == 0))
        return true;
    notice("cannot write %s: %s", quoted(&run->arena, entry->host_path), strerror(errno));
    if (fd >= 0)
        unlinkat(folder, place.path, 0);
    return false;
}

static bool is_plain_path(const char *path)
{
    for (; *path; path++)
        if ((uint8_t)*path < ' ' || *path == '"' || *path == '\\' || *path == 0x7f)
            return false;
    return true;
}

static void tell_of_dropped_remotes(struct run *run, const struct run_entry *config,
                                    struct span names, size_t *told)
{
    while (names.len && (*told)++ < LOSSES_SHOWN_MAX) {
        struct span name = span_first(span_split(&names, '\n'), NAME_SHOWN_LEN);

        printf("the host's %.*s lacks the guest's remote %s, since only a plain https or ssh URL "
               "is kept; add it with 'git remote add'\n",
               NAME_SHOWN_LEN, entry_name(run, config),
               quoted(&run->arena, arena_printf(&run->arena, "%.*s", SPAN_FORMAT(name))));
    }
}

static bool is_linked_worktree(struct run *run, const struct run_entry *git_file)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    return !result_failed(place_read(shadow_of(run, git_file), PATH_MAX, &bytes)) &&
           span_find(buffer_span(&bytes), SPAN("/worktrees/"));
}

static void tell_of_linked_worktrees(struct run *run)
{
    size_t told = 0;

    ENTRIES_FOREACH (entry, run)
        if (told < LOSSES_SHOWN_MAX && is_missing_on_host(entry, ".git") && entry->is_changed &&
            is_linked_worktree(run, entry)) {
            printf("the guest's linked worktree %.*s is a plain folder to the host and the next "
                   "run, so git in it acts on the checkout around it\n",
                   NAME_SHOWN_LEN, entry_name(run, entry->parent));
            told++;
        }
    if (told)
        puts("its branch and the commits on it are safe; move the folder aside for its uncommitted "
             "work, and run 'git worktree prune' and 'git worktree add FOLDER BRANCH' on the host");
}

/* A .git file is written only with the settings that it leads to. The host's own settings may name
 * programs by relative paths, which in a new work tree would be the guest's. */
static void complete(struct run *run, const struct run_entry *config, struct run_entry *git_file,
                     size_t *told)
{
    CLEANUP(buffer_free) struct buffer dropped = {0};
    CLEANUP(buffer_free) struct buffer theirs = {0};
    CLEANUP(buffer_free) struct buffer ours = {0};
    struct arena *arena = &run->arena;
    const char *folder = config->parent->host_path;
    const char *tree = git_file ? git_file->parent->host_path : NULL;
    const char *way_in = tree ? relative_path(arena, tree, folder) : "";
    const char *way_out = tree ? relative_path(arena, folder, tree) : "";
    /* With .git in it, the path leads into a guarded folder wherever the work tree is moved. */
    bool is_linked = tree && git_file->volume == config->volume && strstr(way_in, "../.git/") &&
                     is_plain_path(way_in) && is_plain_path(way_out);

    if (!is_guarded_git_folder(run, folder) ||
        result_failed(place_read(shadow_of(run, config), CONFIG_SIZE_MAX, &theirs)) ||
        !harmless_config(buffer_span(&theirs), is_linked ? way_out : NULL, &ours, &dropped) ||
        arena->failed || !create(run, config, buffer_span(&ours)))
        return;
    tell_of_dropped_remotes(run, config, buffer_span(&dropped), told);
    if (is_linked && create(run, git_file, span_of(arena_printf(arena, "gitdir: %s\n", way_in))))
        git_file->is_changed = false;
}

void new_repositories_complete(struct run *run)
{
    CLEANUP(table_forget) struct table git_files = {0}; /* by the folder that they name */
    size_t count = 0;
    size_t told = 0;

    ENTRIES_FOREACH (entry, run) {
        const char *folder = is_missing_on_host(entry, ".git") && !entry->parent->is_in_git_folder
                                 ? folder_named_by(run, entry)
                                 : NULL;

        if (folder && result_failed(table_put(&git_files, span_of(folder), entry)))
            return;
    }
    ENTRIES_FOREACH (entry, run)
        if (is_missing_on_host(entry, "config") && count++ < NEW_REPOSITORIES_MAX)
            complete(run, entry, table_get(&git_files, span_of(entry->parent->host_path)), &told);
    tell_of_linked_worktrees(run);
}

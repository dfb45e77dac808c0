/* `keyweir apply`: selects changes, refuses conflicts, and tells what it has done. */
#include <stdio.h>

#include "base/text.h"
#include "vm-launcher/changes/commands.h"
#include "vm-launcher/changes/keeping.h"
#include "vm-launcher/changes/refs.h"
#include "vm-launcher/changes/scan.h"
#include "vm-launcher/changes/skips.h"
#include "vm-launcher/changes/transaction.h"

enum {
    EXIT_CONFLICT = 1,
    /* Each hard link becomes a copy, so a few shadows could fill the host's disk. */
    COPIED_DISKS_MAX = 4,
};

struct selection {
    struct run *run;
    const char *here;
    bool is_in_volume; /* `here` is */
};

/* Selects the changes at and below the host's `path`. Returns whether there is one. */
static bool select_below(struct run *run, const char *path)
{
    struct run_entry *top = table_get(&run->entries, span_of(path));
    bool has_found = false;

    /* What is below an entry follows it, so most paths need no search of the whole list. */
    for (struct run_entry *entry = top ? top : run->first; entry; entry = entry->next) {
        bool is_below = path_within(entry->host_path, path);

        if (top && !is_below && run->plan.volume_count == 1)
            break;
        entry->is_selected |= is_below && entry->is_changed;
        has_found |= is_below && entry->is_changed;
    }
    return has_found;
}

/* The last name may be a link that the guest has changed, so only its folder is resolved. */
static bool select_host_path(struct run *run, const char *path)
{
    if (select_below(run, path))
        return true;

    AUTO_FREE char *folder = realpath(path_resolve(&run->arena, parent_of(path), "."), NULL);

    return folder && select_below(run, path_resolve(&run->arena, span_of(folder), last_name(path)));
}

static bool select_in_volume(const struct selection *selection, const struct shared_volume *volume,
                             const char *word)
{
    struct run *run = selection->run;
    const char *path = path_resolve(&run->arena, span_of(volume->target), word);
    const char *rest = path_within(path, volume->target);

    /* Within a volume, a relative path means what it means to the shell. */
    if (*word != '/' && selection->is_in_volume)
        return false;
    if (rest && select_below(run, arena_printf(&run->arena, "%s%s", volume->source, rest)))
        return true;

    const struct run_entry *root = table_get(&run->entries, span_of(volume->source));
    bool names_volume = *word == '/' ? path_within(volume->target, path) != NULL
                                     : root && !strcmp(entry_path(root), word);

    return names_volume && select_below(run, volume->source);
}

static bool select_path(const struct selection *selection, const char *word)
{
    struct run *run = selection->run;
    bool has_found = false;

    if (select_host_path(run, path_resolve(&run->arena, span_of(selection->here), word)))
        return true;
    for (size_t i = 0; i < run->plan.volume_count; i++)
        has_found |= select_in_volume(selection, &run->plan.volumes[i], word);
    return has_found;
}

static struct result select_paths(struct run *run, const char *const *paths, struct error *err)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct selection selection = {.run = run, .here = here ? here : "/"};

    for (size_t i = 0; i < run->plan.volume_count; i++)
        selection.is_in_volume |= path_within(selection.here, run->plan.volumes[i].source) != NULL;
    ENTRIES_FOREACH (entry, run)
        entry->is_selected = !*paths && entry->is_changed;
    TEXTS_FOREACH (word, paths)
        if (!*word || !select_path(&selection, word))
            return error_usage(err, "'%s' has no change; 'keyweir diff %s' shows those there are",
                               word, run->id);
    return RESULT_OK;
}

static const struct run_entry *git_folder_of(const struct run_entry *entry)
{
    while (entry->parent && entry->parent->is_in_git_folder)
        entry = entry->parent;
    return entry;
}

static void drop_skipped(struct run *run)
{
    const struct run_entry *named_git_folder = NULL;

    ENTRIES_FOREACH (entry, run) {
        if (!entry->is_selected || !entry->skip)
            continue;
        entry->is_selected = false;
        if (entry_is_shown(entry)) {
            notice("skipped %s: %s", entry_name(run, entry), skip_reason(entry->skip));
        } else if (git_folder_of(entry) != named_git_folder) {
            named_git_folder = git_folder_of(entry);
            notice("skipped git's own files in %s",
                   quoted(&run->arena, named_git_folder->host_path));
        }
    }
    /* A file needs its folders. */
    ENTRIES_BACKWARDS (entry, run)
        if (entry->is_selected && entry->parent && !S_ISDIR(entry->parent->host.mode))
            entry->parent->is_selected = true;
}

static const char *conflict_of(const struct run_entry *entry)
{
    if (!entry->host.mode)
        return "has been removed on the host";
    return entry->origin || entry->applied ? "has changed on the host"
                                           : "now exists on the host too";
}

static struct result check_conflicts(struct run *run, struct error *err)
{
    CLEANUP(table_forget) struct table targets = {0};
    size_t count = 0;

    ENTRIES_FOREACH (entry, run) {
        if (!entry->is_selected)
            continue;

        bool is_twice = table_get(&targets, span_of(entry->host_path));

        if (entry->is_in_conflict || is_twice) {
            notice("conflict: %s %s", entry_name(run, entry),
                   is_twice ? "was changed through two volumes" : conflict_of(entry));
            count++;
        }
        if (result_failed(table_put(&targets, span_of(entry->host_path), entry)))
            return error_no_memory(err);
    }
    if (count)
        return error_with_code(err, ERROR_STALE_REVISION,
                               "nothing was applied; undo the host's changes, or name the other "
                               "paths and merge these from 'keyweir diff %s'",
                               run->id);
    return RESULT_OK;
}

static struct result check_size(const struct run *run, struct error *err)
{
    uint64_t total = 0;

    ENTRIES_FOREACH (entry, run)
        total += entry->is_selected && S_ISREG(entry->new_mode) ? entry->guest.allocated : 0;
    if (run->plan.disk_size && total / COPIED_DISKS_MAX > run->plan.disk_size)
        return error_set(err,
                         "as copies, the guest's hard links would take %s, more than %d times its "
                         "'disk'; name fewer paths",
                         size_text(total).text, COPIED_DISKS_MAX);
    return RESULT_OK;
}

static void report(struct run *run)
{
    size_t files = 0;
    size_t folders = 0;

    ENTRIES_FOREACH (entry, run) {
        if (!entry->is_selected)
            continue;
        ++*(entry_is_folder(entry) ? &folders : &files);
        entry->is_changed = false;
        if (entry_has_set_id(entry))
            notice("%s was written without its set-ID bits", entry_name(run, entry));
        if (entry_is_sandboxfile(run, entry))
            notice("%s has changed; review it with 'keyweir trust' before the next run",
                   entry_name(run, entry));
        else if (entry_is_run_by_tools(run, entry))
            notice("%s has changed, and tools or hooks run it by themselves; review it",
                   entry_name(run, entry));
    }
    if (files || folders)
        printf("applied the changes to %zu %s%s\n", files ? files : folders,
               files ? "file" : "folder", (files ? files : folders) == 1 ? "" : "s");
    else
        puts("nothing to apply");
    fflush(stdout);
}

static struct result apply_selected(struct run *run, struct error *err)
{
    TRY(check_conflicts(run, err));
    TRY(check_size(run, err));
    ENTRIES_FOREACH (entry, run)
        if (entry->is_selected)
            return transaction_run(run, err);
    return RESULT_OK;
}

struct result changes_apply(const char *folder, const char *const *paths, int *status,
                            struct error *err)
{
    CLEANUP(run_close) struct run run = RUN_UNOPENED;

    TRY(run_scan(&run, folder, true, err));
    ENTRIES_FOREACH (entry, &run)
        if (!entry->parent && !entry->host.mode && entry->is_changed)
            return error_set(err, "the volume %s is missing, or is a link now; put it back first",
                             entry->host_path);
    TRY(select_paths(&run, paths, err));
    drop_skipped(&run);
    if (result_failed(apply_selected(&run, err))) {
        *status = err->code == ERROR_STALE_REVISION ? EXIT_CONFLICT : 0;
        return RESULT_FAILED;
    }
    report(&run);
    if (!*paths && refs_are_unfetched(&run))
        notice(UNFETCHED_HINT, run.id);
    keeping_review(&run);
    return RESULT_OK;
}

#include "vm-launcher/changes/keeping.h"

#include <errno.h>
#include <time.h>

#include "base/file.h"
#include "vm-launcher/changes/refs.h"
#include "vm-launcher/changes/scan.h"
#include "vm-launcher/changes/skips.h"
#include "vm-launcher/shadows/removal.h"
#include "vm-launcher/shadows/store.h"

/* Even `git status` writes the index. */
static bool is_worth_keeping(const struct run_entry *entry)
{
    return entry->is_changed &&
           !(entry->is_in_git_folder &&
             (entry_is_folder(entry) || !strcmp(last_name(entry->key), "index")));
}

static enum keeping keeping_of(struct run *run)
{
    enum keeping keeping = KEEP_NOT;

    ENTRIES_FOREACH (entry, run) {
        /* A volume that is missing may come back, and its changes cannot be judged until then. */
        if (entry_is_applicable(entry) ||
            (entry->is_changed && !entry->parent && !entry->host.mode))
            return KEEP_UNTIL_TAKEN;
        if (is_worth_keeping(entry))
            keeping = KEEP_FOR_A_WHILE;
    }
    return refs_are_unfetched(run) ? KEEP_UNTIL_TAKEN : keeping;
}

struct result keeping_settle(struct run *run, enum keeping *keeping, struct error *err)
{
    const char *wanted = run_file(run, SHADOWS_WANTED);
    const char *expiring = run_file(run, SHADOWS_EXPIRING);

    *keeping = keeping_of(run);
    if (run->arena.failed)
        return error_no_memory(err);
    if (*keeping == KEEP_NOT)
        return tree_remove(run->folder, err);
    /* A mark only saves a scan, so a full disk may do without it. */
    unlink(*keeping == KEEP_UNTIL_TAKEN ? expiring : wanted);
    mknod(*keeping == KEEP_UNTIL_TAKEN ? wanted : expiring, S_IFREG | 0600, 0);
    /* The time until it expires counts from the folder's last change. */
    if (utimensat(AT_FDCWD, run->folder, NULL, 0) < 0)
        return error_errno(err, "cannot write %s", run->folder);
    return RESULT_OK;
}

void keeping_review(struct run *run)
{
    enum keeping keeping;
    struct error err;

    if (run->was_running)
        return;
    if (result_failed(keeping_settle(run, &keeping, &err)))
        notice("%s", err.text);
    else if (keeping == KEEP_FOR_A_WHILE)
        notice("what is left of '%s' cannot be applied, and is kept for %d days", run->id,
               SHADOWS_KEPT_DAYS);
}

/* Its run may have been killed before it could mark the store, so the store is scanned again. */
static void expire(const char *folder)
{
    CLEANUP(run_close) struct run run = RUN_UNOPENED;
    struct error ignored;
    enum keeping keeping;

    if (result_failed(run_scan(&run, folder, true, &ignored)) || run.was_running)
        return;
    if (keeping_of(&run) == KEEP_UNTIL_TAKEN
            ? result_failed(keeping_settle(&run, &keeping, &ignored))
            : result_failed(tree_remove(folder, &ignored)))
        notice("%s", ignored.text);
}

size_t keeping_expire_others(struct run *run)
{
    struct arena *arena = &run->arena;
    const char *changes = path_resolve(arena, parent_of(run->folder), ".");
    size_t waiting = 0;

    TEXTS_FOREACH (id, folder_list(arena, changes)) {
        const char *folder = arena_printf(arena, "%s/%s", changes, id);
        const char *mark = arena_printf(arena, "%s/" SHADOWS_WANTED, folder);
        struct stat status;

        if (!strcmp(id, run->id))
            continue;
        if (access(mark, F_OK) < 0 && stat(folder, &status) == 0 &&
            status.st_mtime < time(NULL) - (time_t)SHADOWS_KEPT_DAYS * 24 * 60 * 60 &&
            !shadow_store_is_in_use(folder))
            expire(folder);
        waiting += access(mark, F_OK) == 0;
    }
    return waiting;
}

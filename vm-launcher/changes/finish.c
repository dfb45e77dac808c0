/* The end of a run: decides whether its store is kept, and prints the closing summary. */
#include <stdio.h>

#include "vm-launcher/changes/commands.h"
#include "vm-launcher/changes/keeping.h"
#include "vm-launcher/changes/new_repositories.h"
#include "vm-launcher/changes/refs.h"
#include "vm-launcher/changes/scan.h"
#include "vm-launcher/changes/skips.h"
#include "vm-launcher/changes/upstreams.h"

enum {
    NAMES_SHOWN = 5,
    NAME_SHOWN_LEN = 120,
};

struct name_tally {
    size_t count;
    struct buffer names;
};

static void tally_free(struct name_tally *tally)
{
    buffer_free(&tally->names);
}

static void tally_add(struct name_tally *tally, struct run *run, const struct run_entry *entry)
{
    if (tally->count++ >= NAMES_SHOWN)
        return;

    const char *name = entry_name(run, entry);

    buffer_printf(&tally->names, "%s%.*s%s", tally->names.len ? ", " : "", NAME_SHOWN_LEN, name,
                  strlen(name) > NAME_SHOWN_LEN ? "..." : "");
}

static void print_names(struct name_tally *tally)
{
    fputs(buffer_text(&tally->names), stdout);
    if (tally->count > NAMES_SHOWN)
        printf(" and %zu more", tally->count - NAMES_SHOWN);
}

static void print_changes(struct run *run)
{
    CLEANUP(tally_free) struct name_tally files = {0};
    CLEANUP(tally_free) struct name_tally folders = {0};
    CLEANUP(tally_free) struct name_tally in_git = {0};
    bool has_internals = false;

    ENTRIES_FOREACH (entry, run) {
        if (!entry_is_shown(entry))
            has_internals |= entry->is_changed;
        else if (entry->is_in_git_folder)
            tally_add(&in_git, run, entry);
        else if (entry->skip != SKIP_NOT_SEEN)
            tally_add(entry_is_folder(entry) ? &folders : &files, run, entry);
    }

    struct name_tally *named = files.count ? &files : &folders;

    fputs("kept aside: the guest's changes to ", stdout);
    if (named->count) {
        printf("%zu %s%s (", named->count, files.count ? "file" : "folder",
               named->count == 1 ? "" : "s");
        print_names(named);
        fputs(has_internals || in_git.count ? ") and to " : ")", stdout);
    }
    if (has_internals || in_git.count || !named->count)
        fputs("git's own files", stdout);
    if (in_git.count) {
        fputs(" (", stdout);
        print_names(&in_git);
        fputs(")", stdout);
    }
    putchar('\n');
}

static void print_commands(struct run *run, enum keeping keeping)
{
    bool can_apply = false;
    bool has_commits = refs_are_unfetched(run);
    const struct run_entry *dotenv = NULL;

    ENTRIES_FOREACH (entry, run) {
        can_apply |= entry_is_applicable(entry);
        if (!dotenv && entry->skip == SKIP_LOCAL_DOTENV && entry->guest.mode)
            dotenv = entry;
    }
    printf("'keyweir diff %s' shows them", run->id);
    if (can_apply && !has_commits)
        printf(", and 'keyweir apply %s' copies them to the host", run->id);
    if (keeping == KEEP_FOR_A_WHILE)
        printf(" for %d days; they cannot be applied", SHADOWS_KEPT_DAYS);
    putchar('\n');
    if (dotenv)
        printf("the guest's %.*s is never applied; " KEEP_DOTENV_HINT "\n", NAME_SHOWN_LEN,
               entry_name(run, dotenv));
    if (has_commits)
        printf(UNFETCHED_HINT "\n", run->id);
    /* git does not merge over files that `apply` has changed. */
    if (has_commits && can_apply)
        printf("merge those first; then 'keyweir apply %s' copies what the guest did not commit\n",
               run->id);
}

struct result changes_finish(const char *folder, struct error *err)
{
    CLEANUP(run_close) struct run run = RUN_UNOPENED;
    enum keeping keeping;

    TRY(run_scan(&run, folder, true, err));
    new_repositories_complete(&run);
    upstreams_settle(&run);
    TRY(keeping_settle(&run, &keeping, err));
    if (keeping == KEEP_NOT)
        return RESULT_OK;
    /* Without its plan, a store could not be read after a crash. */
    if (keeping == KEEP_UNTIL_TAKEN && fsync(run.lock) < 0)
        return error_errno(err, "cannot write %s", run.folder);
    print_changes(&run);
    print_commands(&run, keeping);

    size_t waiting = keeping_expire_others(&run);

    if (waiting)
        printf("the changes of %zu earlier run%s wait too; 'keyweir diff' lists them\n", waiting,
               waiting == 1 ? "" : "s");
    return RESULT_OK;
}

/* Each change has a draft: a name beside its target, which no sandbox can see. The new file is made
 * there, and then it trades places with the old one, so that trading again undoes the change. What
 * lies in a new or a removed folder moves with that folder. */
#include "vm-launcher/changes/transaction.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/descriptor_path.h"
#include "base/file.h"
#include "base/random.h"
#include "policy/covers/usual_names.h"
#include "policy/files/approval.h"

enum {
    /* For more changes, syncing the whole file system is faster than syncing each. */
    SYNCED_SINGLY_MAX = 64
};

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};

struct transaction {
    struct run *run;
    size_t count;
    struct file_state volumes[VOLUMES_MAX];
    struct buffer records;             /* the new `applied` */
    const struct run_entry *last_done; /* of those that are committed */
};

#define SELECTED_FOREACH(item, run) \
    ENTRIES_FOREACH (item, run)     \
        if (item->is_selected)

static struct result check_for_signal(struct error *err)
{
    sigset_t pending;
    struct sigaction action;

    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        if (sigismember(&pending, ending_signals[i]) &&
            sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            return error_set(err, "interrupted");
    return RESULT_OK;
}

static struct result cannot(struct run *run, const char *verb, const struct run_entry *entry,
                            struct error *err)
{
    return error_errno(err, "cannot %s %s", verb, quoted(&run->arena, entry->host_path));
}

/* The server of a running sandbox holds the very file, and its folder is outside the volume. */
static bool is_written_in_place(const struct run_entry *entry)
{
    return !entry->parent && S_ISREG(entry->new_mode);
}

static bool moves_with_parent(const struct run_entry *entry)
{
    return entry->parent && entry->parent->draft;
}

static const char *draft_name(struct run *run, struct span folder)
{
    char random[17];

    random_text(random, sizeof random - 1, "abcdefghijklmnopqrstuvwxyz0123456789");
    return arena_printf(&run->arena, "%.*s/" APPLY_DRAFT_PREFIX "%s", SPAN_FORMAT(folder), random);
}

static const char *backup_of(struct run *run, const struct run_entry *entry)
{
    return arena_printf(&run->arena, "%s.old", entry->draft);
}

static const char *draft_for(struct run *run, const struct run_entry *entry)
{
    if (moves_with_parent(entry))
        return arena_printf(&run->arena, "%s/%s", entry->parent->draft,
                            last_name(entry->host_path));
    return draft_name(run, is_written_in_place(entry) ? span_of(run->folder)
                                                      : parent_of(entry->host_path));
}

static struct result copy_file(struct file_place from, struct file_place to, int flags, bool syncs)
{
    AUTO_CLOSE int source = place_open_regular(from, O_RDONLY);
    AUTO_CLOSE int target = source < 0        ? -1
                            : flags & O_CREAT ? place_open(to, O_WRONLY | flags)
                                              : place_open_regular(to, O_WRONLY | flags);

    if (target < 0)
        return RESULT_FAILED;
    TRY(fd_copy_sparse(source, target));
    return result_from((!syncs || fsync(target) == 0) && close(fd_move(&target)) == 0);
}

static struct result set_mode(const char *path, mode_t mode)
{
    AUTO_CLOSE int fd = place_open(on_host(path), O_PATH);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return RESULT_FAILED;
    errno = ESTALE;
    if ((status.st_mode ^ mode) & S_IFMT)
        return RESULT_FAILED;
    mode = permissions_of(mode);
    return result_from((status.st_mode & ALLPERMS) == mode ||
                       chmod(descriptor_path_of(fd).text, mode) == 0);
}

/* A file keeps its owner and group as far as we may give them. A new one gets the volume's. */
static void set_owner(struct transaction *transaction, const struct run_entry *entry, int folder)
{
    const struct file_state *volume =
        &transaction->volumes[entry->volume - transaction->run->plan.volumes];
    const struct file_state *model = entry->host.mode ? &entry->host : volume;
    struct stat status;

    if (geteuid() != 0 && !entry->host.mode)
        return;

    bool inherits_group =
        !entry->host.mode && fstat(folder, &status) == 0 && status.st_mode & S_ISGID;

    if (fchownat(folder, last_name(entry->draft), geteuid() == 0 ? model->owner : (uid_t)-1,
                 inherits_group ? (gid_t)-1 : model->group, AT_SYMLINK_NOFOLLOW) < 0)
        errno = 0;
}

static struct result make_draft(struct transaction *transaction, const struct run_entry *entry)
{
    CLEANUP(buffer_free) struct buffer target = {0};
    struct file_place shadow = shadow_of(transaction->run, entry);
    AUTO_CLOSE int folder = place_open_parent(on_host(entry->draft));
    const char *name = last_name(entry->draft);

    if (folder < 0)
        return RESULT_FAILED;
    if (S_ISREG(entry->new_mode)) {
        TRY(copy_file(shadow, (struct file_place){.folder = folder, .path = name}, O_CREAT | O_EXCL,
                      transaction->count <= SYNCED_SINGLY_MAX));
    } else if (S_ISDIR(entry->new_mode)) {
        TRY(result_from(mkdirat(folder, name, S_IRWXU) == 0));
    } else {
        TRY(place_read(shadow, PATH_MAX, &target));
        TRY(result_from(symlinkat(buffer_text(&target), folder, name) == 0));
    }
    set_owner(transaction, entry, folder);
    return RESULT_OK;
}

/* It is of the draft's bytes, since a running guest may have changed the shadow again. */
static struct result start_record(struct run *run, struct run_entry *entry)
{
    struct shadow_origin *record = arena_alloc(&run->arena, sizeof *record);

    if (!record)
        return RESULT_FAILED;
    *record = (struct shadow_origin){.path = entry->key, .mode = entry->guest.mode};
    record->has_hash = (S_ISREG(entry->new_mode) || S_ISLNK(entry->new_mode)) &&
                       !result_failed(place_hash(on_host(entry->draft), &record->hash));
    entry->applied = record;
    return RESULT_OK;
}

static struct result stage(struct transaction *transaction, struct run_entry *entry)
{
    struct run *run = transaction->run;

    if (!entry_keeps_folder(entry))
        entry->draft = draft_for(run, entry);
    if (entry->draft && entry->new_mode)
        TRY(make_draft(transaction, entry));
    TRY(start_record(run, entry));
    if (is_written_in_place(entry))
        return copy_file(on_host(entry->host_path), on_host(backup_of(run, entry)),
                         O_CREAT | O_EXCL, true);
    return S_ISREG(entry->new_mode) ? set_mode(entry->draft, entry->new_mode) : RESULT_OK;
}

static struct result sync_volumes(struct transaction *transaction, struct error *err)
{
    ENTRIES_FOREACH (entry, transaction->run) {
        if (entry->parent || !entry_keeps_folder(entry) || !entry->volume->is_private)
            continue;

        AUTO_CLOSE int fd = place_open(on_host(entry->host_path), O_RDONLY | O_DIRECTORY);

        if (fd < 0 || syncfs(fd) < 0)
            return cannot(transaction->run, "write", entry, err);
    }
    return RESULT_OK;
}

static struct result check_unchanged(struct run *run, const struct run_entry *entry,
                                     struct error *err)
{
    struct file_state now;

    if (result_failed(place_state(on_host(entry->host_path), &now)))
        return cannot(run, "read", entry, err);
    if (now.mode != entry->host.mode || now.inode != entry->host.inode ||
        (!entry_keeps_folder(entry) &&
         (now.changed_ns != entry->host.changed_ns || now.size != entry->host.size)))
        return error_with_code(err, ERROR_STALE_REVISION, "%s has just changed on the host",
                               entry_name(run, entry));
    return RESULT_OK;
}

/* Some file systems, such as NFS, take no flags for a rename. */
static bool move(int folder, const char *from, const char *to)
{
    if (renameat2(folder, from, folder, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL)
        return false;
    if (faccessat(folder, to, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        errno = EEXIST;
        return false;
    }
    return renameat(folder, from, folder, to) == 0;
}

static bool exchange(struct run *run, int folder, const char *draft, const char *name)
{
    if (renameat2(folder, draft, folder, name, RENAME_EXCHANGE) == 0)
        return true;
    if (errno != EINVAL)
        return false;

    const char *aside = last_name(draft_name(run, SPAN("")));

    if (!move(folder, name, aside))
        return false;
    if (move(folder, draft, name))
        return move(folder, aside, draft);
    move(folder, aside, name);
    return false;
}

enum direction {
    COMMIT,
    UNDO
};

static struct result trade_places(struct run *run, const struct run_entry *entry,
                                  enum direction way)
{
    if (!entry->draft || moves_with_parent(entry))
        return RESULT_OK;
    if (is_written_in_place(entry)) {
        TRY(copy_file(on_host(way == COMMIT ? entry->draft : backup_of(run, entry)),
                      on_host(entry->host_path), O_TRUNC, true));
        return set_mode(entry->host_path, way == COMMIT ? entry->new_mode : entry->host.mode);
    }

    AUTO_CLOSE int folder = place_open_parent(on_host(entry->host_path));
    const char *name = last_name(entry->host_path);
    const char *draft = last_name(entry->draft);

    if (folder < 0)
        return RESULT_FAILED;
    if (entry->host.mode && entry->new_mode)
        return result_from(exchange(run, folder, draft, name));
    return result_from((entry->new_mode != 0) == (way == COMMIT) ? move(folder, draft, name)
                                                                 : move(folder, name, draft));
}

static struct result commit(struct transaction *transaction, const struct run_entry *entry,
                            struct error *err)
{
    struct run *run = transaction->run;

    /* A write in place that fails has changed the file all the same. */
    if (is_written_in_place(entry))
        transaction->last_done = entry;
    if (result_failed(trade_places(run, entry, COMMIT)))
        return cannot(run, entry->new_mode ? "write" : "remove", entry, err);
    transaction->last_done = entry;
    if (transaction->count <= SYNCED_SINGLY_MAX && entry->draft && !moves_with_parent(entry) &&
        result_failed(file_sync_name(entry->host_path)))
        return cannot(run, "write", entry, err);
    return RESULT_OK;
}

/* Folders get their modes last and from below, since a mode may shut us out. */
static struct result complete(struct transaction *transaction, const struct run_entry *entry)
{
    struct shadow_origin record = *entry->applied;
    struct file_state now;

    TRY(place_state(on_host(entry->host_path), &now));
    record.size = now.size;
    record.inode = now.inode;
    record.changed_ns = now.changed_ns;
    origin_encode(&transaction->records, &record);
    return S_ISDIR(entry->new_mode) ? set_mode(entry->host_path, entry->new_mode) : RESULT_OK;
}

static struct result prepare(struct transaction *transaction, struct error *err)
{
    struct run *run = transaction->run;

    SELECTED_FOREACH (entry, run) {
        TRY(check_for_signal(err));
        if (result_failed(stage(transaction, entry)))
            return cannot(run, "write", entry, err);
    }
    if (transaction->count > SYNCED_SINGLY_MAX)
        TRY(sync_volumes(transaction, err));
    SELECTED_FOREACH (entry, run)
        if (!S_ISDIR(entry->new_mode))
            TRY(approval_note_sandbox_write(entry->host_path, err));
    SELECTED_FOREACH (entry, run)
        TRY(check_unchanged(run, entry, err));
    return run->arena.failed ? error_no_memory(err) : RESULT_OK;
}

static struct result commit_all(struct transaction *transaction, struct error *err)
{
    struct run *run = transaction->run;

    SELECTED_FOREACH (entry, run) {
        TRY(check_for_signal(err));
        TRY(commit(transaction, entry, err));
    }
    buffer_add(&transaction->records, buffer_span(&run->applied.bytes));
    ENTRIES_BACKWARDS (entry, run)
        if (entry->is_selected && result_failed(complete(transaction, entry)))
            return cannot(run, "set the mode of", entry, err);
    if (transaction->count > SYNCED_SINGLY_MAX)
        TRY(sync_volumes(transaction, err));
    if (transaction->records.failed)
        return error_no_memory(err);
    return file_replace(run_file(run, SHADOWS_APPLIED), buffer_span(&transaction->records), 0600,
                        err);
}

/* Returns whether the host is as it was. */
static bool undo(struct transaction *transaction)
{
    struct run *run = transaction->run;
    bool is_undone = true;

    if (!transaction->last_done)
        return true;
    SELECTED_FOREACH (entry, run)
        if (entry_keeps_folder(entry))
            is_undone &= !result_failed(set_mode(entry->host_path, entry->host.mode));
    for (const struct run_entry *entry = transaction->last_done; entry; entry = entry->previous)
        if (entry->is_selected && result_failed(trade_places(run, entry, UNDO))) {
            notice("cannot restore %s: %s", quoted(&run->arena, entry->host_path), strerror(errno));
            is_undone = false;
        }
    return is_undone;
}

static void remove_draft(struct run *run, const char *path, mode_t mode)
{
    AUTO_CLOSE int folder = place_open_parent(on_host(path));

    if ((folder < 0 || unlinkat(folder, last_name(path), S_ISDIR(mode) ? AT_REMOVEDIR : 0) < 0) &&
        errno != ENOENT)
        notice("cannot remove %s: %s", quoted(&run->arena, path), strerror(errno));
}

/* Only known names are removed, so a file that has just come into a removed folder is not lost. */
static void remove_drafts(struct run *run, bool is_committed)
{
    ENTRIES_FOREACH (entry, run)
        if (entry->draft && S_ISDIR(is_committed ? entry->host.mode : entry->new_mode) &&
            result_failed(set_mode(entry->draft, S_IFDIR | S_IRWXU)))
            continue; /* its removal tells of it */
    ENTRIES_BACKWARDS (entry, run) {
        mode_t mode = is_committed ? entry->host.mode : entry->new_mode;

        if (entry->draft && mode)
            remove_draft(run, entry->draft, mode);
        if (entry->draft && is_written_in_place(entry))
            remove_draft(run, backup_of(run, entry), mode);
    }
}

struct result transaction_run(struct run *run, struct error *err)
{
    struct transaction transaction = {.run = run};
    sigset_t blocked;
    sigset_t before;

    for (size_t i = 0; i < run->plan.volume_count; i++)
        if (result_failed(
                place_state(on_host(run->plan.volumes[i].source), &transaction.volumes[i])))
            return error_errno(err, "cannot read %s", run->plan.volumes[i].source);
    SELECTED_FOREACH (entry, run)
        transaction.count++;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaddset(&blocked, ending_signals[i]);
    sigprocmask(SIG_BLOCK, &blocked, &before);

    bool is_committed =
        !result_failed(prepare(&transaction, err)) && !result_failed(commit_all(&transaction, err));

    if (is_committed || undo(&transaction)) {
        remove_drafts(run, is_committed);
        if (!is_committed)
            error_with_code(err, err->code, "%s; nothing was applied", err->text);
    } else {
        error_set(err, "%s; old files are left under names that start with " APPLY_DRAFT_PREFIX,
                  err->text);
    }
    buffer_free(&transaction.records);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result_from(is_committed);
}

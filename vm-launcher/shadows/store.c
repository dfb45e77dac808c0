/* The supervisor's side of a store. It reads nothing that a guest wrote: keyweir-changes does. */
#include "vm-launcher/shadows/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/helper.h"
#include "vm-launcher/shadows/format.h"
#include "vm-launcher/shadows/removal.h"

DEFINE_OWNED(DIR, closedir)

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool is_missing_or_empty(int parent, const char *name)
{
    AUTO_CLOSE int fd = open_folder(parent, name);
    OWNED(closedir) DIR *entries = fd < 0 ? NULL : fdopendir(fd);

    if (!entries)
        return errno == ENOENT;
    fd_move(&fd);
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return false;
    return true;
}

static bool is_untouched(int folder)
{
    char name[64];

    for (int i = 0; i < VOLUMES_MAX; i++) {
        snprintf(name, sizeof name, SHADOWS_GUEST "/" SHADOWS_FILES "/%d", i);
        if (!is_missing_or_empty(folder, name))
            return false;
    }
    return true;
}

bool shadow_store_is_in_use(const char *folder)
{
    AUTO_CLOSE int fd = open_folder(AT_FDCWD, folder);

    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
}

/* Waits for an `apply` or a `fetch`, which hold this lock. `plan` holds it then, or is -1. */
static void lock_plan(int folder, int *plan)
{
    *plan = openat(folder, SHADOWS_PLAN, O_RDWR | O_CLOEXEC);
    flock(*plan, LOCK_EX);
}

struct result shadow_store_discard(const char *folder, const char *id, struct error *err)
{
    AUTO_CLOSE int fd = open_folder(AT_FDCWD, folder);
    AUTO_CLOSE int lock = -1;

    if (shadow_store_is_in_use(folder))
        return error_usage(err, "the sandbox '%s' is running; stop it first", id);
    lock_plan(fd, &lock);
    return tree_remove(folder, err);
}

/* What an earlier run with this ID has left becomes ID.1, ID.2 and so on. */
static struct result set_aside(const char *folder, const char *id, struct buffer *notices,
                               struct error *err)
{
    AUTO_CLOSE int fd = open_folder(AT_FDCWD, folder);
    AUTO_CLOSE int lock = -1;
    struct path aside;
    unsigned number = 0;

    if (fd < 0)
        return errno == ENOENT ? RESULT_OK : error_errno(err, "cannot open %s", folder);
    if (shadow_store_is_in_use(folder))
        return error_with_code(
            err, ERROR_EXISTS,
            "a sandbox with the ID '%s' is running; stop it, or give another --id", id);
    lock_plan(fd, &lock);
    if (is_untouched(fd)) /* also if an `apply` has just removed it */
        return tree_remove(folder, err);
    do {
        TRY(path_format(&aside, err, "%s.%u", folder, ++number));
    } while (access(aside.text, F_OK) == 0);
    if (rename(folder, aside.text) < 0)
        return error_errno(err, "cannot rename %s", folder);
    buffer_printf(notices, "the changes of the earlier run '%s' are now kept as '%s.%u'\n", id, id,
                  number);
    return RESULT_OK;
}

static bool share_a_private_volume(const struct share_plan *one, const struct share_plan *other)
{
    for (size_t i = 0; i < one->volume_count; i++)
        for (size_t j = 0; j < other->volume_count; j++)
            if (one->volumes[i].is_private && other->volumes[j].is_private &&
                !strcmp(one->volumes[i].source, other->volumes[j].source))
                return true;
    return false;
}

static bool has_private_volume(const struct share_plan *plan)
{
    return share_a_private_volume(plan, plan);
}

static bool was_for_same_folder(const char *earlier_plan, const struct share_plan *plan)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct share_plan earlier = {0};
    struct error ignored;
    bool is_same = !result_failed(file_read(earlier_plan, SHADOWS_FILE_MAX, &bytes, &ignored)) &&
                   !result_failed(share_plan_decode(buffer_span(&bytes), &earlier)) &&
                   share_a_private_volume(plan, &earlier);

    cover_rules_free(&earlier.rules);
    return is_same;
}

/* The guest starts from the host's files, which would look as if the earlier work were lost. */
static void tell_of_waiting_changes(const char *changes, const struct share_plan *plan,
                                    struct buffer *notices)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *latest = NULL;
    time_t latest_time = 0;
    size_t count = 0;

    TEXTS_FOREACH (id, folder_list(&arena, changes)) {
        struct stat mark;

        if (stat(arena_printf(&arena, "%s/%s/" SHADOWS_WANTED, changes, id), &mark) < 0 ||
            !was_for_same_folder(arena_printf(&arena, "%s/%s/" SHADOWS_PLAN, changes, id), plan))
            continue;
        if (count++ == 0 || mark.st_mtime >= latest_time) {
            latest = id;
            latest_time = mark.st_mtime;
        }
    }
    if (count == 1)
        buffer_printf(notices,
                      "this run starts without the changes of an earlier one, which still wait; "
                      "'keyweir diff %s' shows them\n",
                      latest);
    else if (count)
        buffer_printf(notices,
                      "this run starts without the changes of %zu earlier ones, which still wait; "
                      "'keyweir diff %s' shows the latest\n",
                      count, latest);
}

/* It is not synced, which would slow each start. keyweir-changes syncs a store that is kept. */
static struct result store_plan(int folder, const struct share_plan *plan, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    AUTO_CLOSE int fd = openat(folder, SHADOWS_PLAN, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    share_plan_encode(&bytes, plan);
    if (bytes.failed)
        return error_no_memory(err);
    if (fd < 0 || result_failed(fd_write_all(fd, buffer_span(&bytes))))
        return error_errno(err, "cannot write to %s", plan->shadows);
    return RESULT_OK;
}

struct result shadow_store_create(struct shadow_store *store, const char *id,
                                  struct share_plan *plan, struct buffer *notices,
                                  struct error *err)
{
    struct path changes;

    TRY(folder_ensure(FOLDER_STATE, CHANGES_FOLDER, &changes, err));

    AUTO_FREE char *real = realpath(changes.text, NULL);

    if (!real)
        return error_errno(err, "cannot open %s", changes.text);
    TRY(path_format(&store->folder, err, "%s/%s", real, id));
    TRY(set_aside(store->folder.text, id, notices, err));
    if (has_private_volume(plan))
        tell_of_waiting_changes(real, plan, notices);
    if (mkdir(store->folder.text, 0700) < 0 ||
        (store->lock = open_folder(AT_FDCWD, store->folder.text)) < 0 ||
        flock(store->lock, LOCK_EX) < 0 || mkdirat(store->lock, SHADOWS_GUEST, 0700) < 0)
        return error_errno(err, "cannot make %s", store->folder.text);
    plan->shadows = store->folder.text;
    return store_plan(store->lock, plan, err);
}

static struct result summarise(const struct shadow_store *store, const char *id,
                               struct buffer *summary, struct error *err)
{
    AUTO_CLOSE int out = memfd_create("summary", MFD_CLOEXEC);
    const char *argv[] = {"finish", store->folder.text, NULL};
    const struct spawn spawn = {
        .argv = (char *const *)argv, .fds = (const int[]){-1, out, STDERR_FILENO}, .fd_count = 3};
    struct child child = {0};

    if (out < 0)
        return error_errno(err, "cannot sum up the guest's changes");
    TRY(helper_spawn(&child, HELPER_CHANGES, &spawn, err));
    if (child_wait(&child) != 0)
        return error_set(err, "cannot sum up the guest's changes; they are kept as '%s'", id);
    fd_add_content(out, summary);
    return RESULT_OK;
}

struct result shadow_store_finish(struct shadow_store *store, const char *id,
                                  struct buffer *summary, struct error *err)
{
    AUTO_CLOSE int lock = fd_move(&store->lock);

    if (lock < 0)
        return RESULT_OK;
    return is_untouched(lock) ? tree_remove(store->folder.text, err)
                              : summarise(store, id, summary, err);
}

void shadow_store_close(struct shadow_store *store)
{
    struct error err;

    if (store->lock >= 0 && is_untouched(store->lock) &&
        result_failed(tree_remove(store->folder.text, &err)))
        notice("%s", err.text);
    fd_close(&store->lock);
}

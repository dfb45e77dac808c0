/* Finds each cover's target in a volume that the guest may be changing at the same time. */
#include "vm-launcher/files/covers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/paths.h"

static bool is_read_only_mount(int fd)
{
    struct statvfs mount;

    return fstatvfs(fd, &mount) == 0 && mount.f_flag & ST_RDONLY;
}

static bool is_in_place(const struct cover_store *store, enum cover_kind kind, int target)
{
    struct statx status;

    if (statx(target, "", AT_EMPTY_PATH, STATX_TYPE, &status) < 0)
        return false;
    /* The path, or a folder above it, is hidden. */
    if (makedev(status.stx_dev_major, status.stx_dev_minor) == store->device)
        return true;
    return status.stx_attributes & STATX_ATTR_MOUNT_ROOT &&
           (kind == COVER_VISIBLE_PIN || (kind == COVER_READ_ONLY && is_read_only_mount(target)));
}

/* On failure errno tells the cause. A name that the guest cannot reach either needs no cover. */
static struct result ensure_cover(struct cover_store *store, const struct cover *cover, int folder,
                                  const char *name)
{
    AUTO_CLOSE int target = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    if (target < 0)
        return result_from(errno == ENOENT || errno == ENOTDIR || errno == EACCES);
    return result_from(is_in_place(store, cover->kind, target) ||
                       !result_failed(cover_lay(store, cover, target)) || errno == ENOENT);
}

/* Goes name by name, and follows no link. Each folder on the way is pinned, so that the guest
 * cannot move it aside and put a folder of its own there. */
static struct result apply(struct cover_store *store, const struct cover *cover, int watcher,
                           struct error *err)
{
    static const struct cover pin = {.kind = COVER_VISIBLE_PIN};
    AUTO_CLOSE int folder = open(SHARE_FOLDER, O_PATH | O_CLOEXEC);
    struct span rest = span_after(span_of(cover->path), strlen(SHARE_FOLDER "/"));

    while (rest.len && folder >= 0) {
        struct path folder_path;
        char name[NAME_MAX + 1];

        span_to_string(span_split(&rest, '/'), name, sizeof name);
        TRY(path_format(&folder_path, err, "/proc/self/fd/%d", folder));
        if (inotify_add_watch(watcher, folder_path.text, IN_CREATE | IN_MOVED_TO) < 0 &&
            errno != EACCES)
            return error_errno(
                err, "cannot watch the folder of %s; raise the sysctl fs.inotify.max_user_watches",
                name);
        if (result_failed(ensure_cover(store, rest.len ? &pin : cover, folder, name)))
            return error_errno(err, "cannot keep %s from the guest", name);

        AUTO_CLOSE int parent = folder;

        folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return RESULT_OK;
}

struct result volume_covers_apply(const struct share_plan *plan, struct cover_store *store,
                                  int watcher, struct error *err)
{
    for (size_t i = 0; i < plan->cover_count; i++)
        TRY(apply(store, &plan->covers[i], watcher, err));
    return RESULT_OK;
}

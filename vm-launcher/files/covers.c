/* Keeps files within volumes from the guest, by mounting over them. */
#include <errno.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/paths.h"
#include "vm-launcher/files/plan.h"

#define EMPTY_FOLDER "/empty"
#define EMPTY_FILE "/nothing"
/* Has a socket for each tracked file, at that file's path. Not even root can open one. */
#define TRACKED_FOLDER "/tracked"

static bool mount_over(int source, const char *source_name, int target, bool is_read_only)
{
    struct mount_attr change = {.attr_set = is_read_only ? MOUNT_ATTR_RDONLY : 0};
    AUTO_CLOSE int tree = open_tree(
        source, source_name, AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    return tree >= 0 &&
           mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) == 0 &&
           move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

static bool is_read_only_mount(int fd)
{
    struct statvfs mount;

    return fstatvfs(fd, &mount) == 0 && mount.f_flag & ST_RDONLY;
}

enum treatment {
    PIN, /* a mount point cannot be renamed, so the guest cannot put a folder of its own there */
    PROTECT,
    HIDE,
};

static const char *blank_for(const char *if_tracked, bool is_folder)
{
    struct stat status;

    if (stat(if_tracked, &status) == 0 && S_ISDIR(status.st_mode) == is_folder)
        return if_tracked;
    return is_folder ? EMPTY_FOLDER : EMPTY_FILE;
}

static bool treat(int folder, const char *name, enum treatment treatment, const char *if_tracked)
{
    AUTO_CLOSE int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statx status;
    struct stat root;

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &status) < 0 || stat("/", &root) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES;

    bool is_mounted = status.stx_attributes & STATX_ATTR_MOUNT_ROOT;

    if (treatment == HIDE)
        return makedev(status.stx_dev_major, status.stx_dev_minor) == root.st_dev ||
               mount_over(AT_FDCWD, blank_for(if_tracked, S_ISDIR(status.stx_mode)), fd, true);
    return (is_mounted && (treatment == PIN || is_read_only_mount(fd))) ||
           mount_over(fd, "", fd, treatment == PROTECT);
}

/* Name by name and following no link, since the guest may be changing the volume meanwhile. */
static struct result cover(const char *path, enum treatment treatment, int watcher,
                           struct error *err)
{
    AUTO_CLOSE int folder = open(SHARE_FOLDER, O_PATH | O_CLOEXEC);
    struct path if_tracked;

    TRY(path_format(&if_tracked, err, TRACKED_FOLDER "%s", path));
    for (struct span rest = span_of(path + strlen(SHARE_FOLDER "/")); rest.len && folder >= 0;) {
        struct path own;
        char name[NAME_MAX + 1];

        span_to_string(span_split(&rest, '/'), name, sizeof name);
        TRY(path_format(&own, err, "/proc/self/fd/%d", folder));
        if (inotify_add_watch(watcher, own.text, IN_CREATE | IN_MOVED_TO) < 0 && errno != EACCES)
            return error_errno(
                err, "cannot watch the folder of %s; raise the sysctl fs.inotify.max_user_watches",
                name);
        if (!treat(folder, name, rest.len ? PIN : treatment, if_tracked.text) && errno != ENOENT)
            return error_errno(err, "cannot keep %s from the guest", name);

        AUTO_CLOSE int parent = folder;

        folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return RESULT_OK;
}

struct result covers_prepare(const struct covers *covers, struct error *err)
{
    if (mkdir(EMPTY_FOLDER, 0555) < 0 || mknod(EMPTY_FILE, S_IFREG | 0444, 0) < 0)
        return error_errno(err, "cannot prepare the covers of hidden files");
    TEXTS_FOREACH (file, covers->tracked) {
        struct path path;

        TRY(path_format(&path, err, TRACKED_FOLDER "%.*s", (int)(strrchr(file, '/') - file), file));
        TRY(folder_make(path.text, 0755, err));
        TRY(path_format(&path, err, TRACKED_FOLDER "%s", file));
        if (mknod(path.text, S_IFSOCK, 0) < 0 && errno != EEXIST)
            return error_errno(err, "cannot prepare the cover of %s", file);
    }
    return RESULT_OK;
}

struct result covers_apply(const struct covers *covers, int watcher, struct error *err)
{
    TEXTS_FOREACH (path, covers->protected)
        TRY(cover(path, PROTECT, watcher, err));
    TEXTS_FOREACH (path, covers->hidden)
        TRY(cover(path, HIDE, watcher, err));
    return RESULT_OK;
}

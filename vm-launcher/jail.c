#include "vm-launcher/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/paths.h"

/* The new root is assembled on top of this folder. Any folder would do, and this one always
 * exists. */
#define STAGE "/proc"

struct result jail_add(struct jail *jail, int source, const char *target, unsigned attributes,
                       struct error *err)
{
    struct mount_attr change = {.attr_set = attributes | MOUNT_ATTR_NOSUID,
                                .propagation = MS_PRIVATE};
    AUTO_CLOSE int tree =
        open_tree(source, "", AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (jail->count == JAIL_MOUNTS_MAX || tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) < 0)
        return error_errno(err, "cannot mount %s in a jail", target);
    jail->mounts[jail->count].tree = fd_move(&tree);
    jail->mounts[jail->count++].target = target;
    return RESULT_OK;
}

struct result jail_add_path(struct jail *jail, const char *path, unsigned attributes,
                            struct error *err)
{
    AUTO_CLOSE int source = open(path, O_PATH | O_CLOEXEC);

    return source < 0 ? RESULT_OK : jail_add(jail, source, path, attributes, err);
}

struct result jail_add_program(struct jail *jail, const char *path, struct error *err)
{
    static const char *const libraries[] = {
        "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache", NULL};

    TEXTS_FOREACH (library, libraries)
        TRY(jail_add_path(jail, library, MOUNT_ATTR_RDONLY, err));
    return jail_add_path(jail, path, MOUNT_ATTR_RDONLY, err);
}

static struct result attach(int tree, const char *target, struct error *err)
{
    struct path path;
    struct stat status;

    TRY(path_format(&path, err, STAGE "%s", target));

    struct path parent = path;

    fstat(tree, &status);
    TRY(folder_make(S_ISDIR(status.st_mode) ? path.text : dirname(parent.text), 0755, err));
    if (!S_ISDIR(status.st_mode))
        mknod(path.text, S_IFREG | 0644, 0);
    if (move_mount(tree, "", AT_FDCWD, path.text, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) <
        0)
        return error_errno(err, "cannot mount %s in a jail", target);
    return RESULT_OK;
}

struct result jail_enter(struct jail *jail, enum jail_proc proc, struct error *err)
{
    umask(022);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("jail", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return error_errno(err, "cannot make a jail");
    for (size_t i = 0; i < jail->count; i++) {
        TRY(attach(jail->mounts[i].tree, jail->mounts[i].target, err));
        fd_close(&jail->mounts[i].tree);
    }
    if (proc == JAIL_WITH_PROC &&
        (mkdir(STAGE "/proc", 0555) < 0 ||
         mount("proc", STAGE "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0))
        return error_errno(err, "cannot mount a /proc in a jail, which a container that masks "
                                "parts of its own prevents");
    if (chdir(STAGE) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return error_errno(err, "cannot move into a jail");
    return RESULT_OK;
}

struct result jail_seal(const char *path, struct error *err)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};

    return mount_setattr(AT_FDCWD, path, 0, &change, sizeof change) == 0
               ? RESULT_OK
               : error_errno(err, "cannot make a jail read-only");
}

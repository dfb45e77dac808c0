/* Mounts the folders in which container engines keep their images and their running state. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/descriptor_path.h"
#include "base/paths.h"
#include "vm-launcher/guest/guest.h"

DEFINE_OWNED(FILE, endmntent)

static bool is_in_root(int folder)
{
    struct statfs system;

    return fstatfs(folder, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Makes the folder as `owner`, who may have put links on the way to it. Returns -1 if it lies in a
 * volume, or has been mounted already. */
static int open_in_root(const char *path, const struct account *owner)
{
    AUTO_CLOSE int folder = open("/", O_PATH | O_CLOEXEC);
    char name[NAME_MAX + 1];

    setfsgid(owner->group);
    setfsuid(owner->user);
    for (struct span rest = span_of(path); rest.len && is_in_root(folder);) {
        if (!span_to_string(span_split(&rest, '/'), name, sizeof name) || !*name)
            continue;

        AUTO_CLOSE int parent = folder;

        mkdirat(parent, name, 0755);
        folder = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    setfsuid(0);
    setfsgid(0);
    return is_in_root(folder) ? fd_move(&folder) : -1;
}

bool container_folders_mount_store(int disk, const char *name, const char *path,
                                   const struct account *owner)
{
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_CLOSE int target = open_in_root(path, owner);
    struct stat status;

    /* A mount would hide what the image or an earlier run has put there. */
    if (target < 0 || fstat(target, &status) < 0 || status.st_uid != owner->user ||
        folder_list(&arena, descriptor_path_of(target).text))
        return false;

    const char *source = arena_printf(&arena, "%s/%s", descriptor_path_of(disk).text, name);

    if (mkdir(source, 0711) == 0 ? chown(source, owner->user, owner->group) < 0 : errno != EEXIST)
        return false;
    return mount(source, descriptor_path_of(target).text, NULL, MS_BIND, NULL) == 0;
}

static bool has_mount_below(int folder)
{
    OWNED(endmntent) FILE *mounts = setmntent("/proc/self/mounts", "re");
    struct path path;
    struct mntent entry;
    char line[2 * PATH_MAX];

    if (!mounts || !realpath(descriptor_path_of(folder).text, path.text))
        return true;
    /* The thread that syncs uses getmntent(). */
    while (getmntent_r(mounts, &entry, line, sizeof line))
        if (path_within(entry.mnt_dir, path.text))
            return true;
    return false;
}

void container_folders_mount_state(const char *path, const struct account *owner)
{
    AUTO_CLOSE int target = open_in_root(path, &(struct account){0});
    char options[64];

    snprintf(options, sizeof options, "mode=%s,uid=%u,gid=%u", owner->user ? "700" : "711",
             owner->user, owner->group);
    /* What is written to a hidden volume's path would never reach the host. */
    if (target >= 0 && !has_mount_below(target))
        mount("tmpfs", descriptor_path_of(target).text, "tmpfs", 0, options);
}

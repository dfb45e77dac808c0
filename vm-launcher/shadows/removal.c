#include "vm-launcher/shadows/removal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"

DEFINE_OWNED(DIR, closedir)

enum {
    /* A folder below this depth is moved to the top, so that few descriptors are open at once. */
    OPEN_DEPTH_MAX = 32
};

struct removal {
    int top;
    unsigned long moved;
};

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool move_to_top(struct removal *removal, int parent, const char *name)
{
    char new_name[32];

    do {
        snprintf(new_name, sizeof new_name, "deep-%lu", removal->moved++);
    } while (faccessat(removal->top, new_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
    return renameat(parent, name, removal->top, new_name) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): OPEN_DEPTH_MAX bounds it. */
static bool empty_folder(struct removal *removal, int parent, const char *name, unsigned depth)
{
    AUTO_CLOSE int fd = open_folder(parent, name);
    OWNED(closedir) DIR *entries = fd < 0 ? NULL : fdopendir(fd);

    if (!entries)
        return false;

    int folder = fd_move(&fd);

    for (const struct dirent *entry; (entry = readdir(entries));) {
        const char *child = entry->d_name;

        if (!strcmp(child, ".") || !strcmp(child, "..") || unlinkat(folder, child, 0) == 0)
            continue;
        if (errno != EISDIR)
            return false;
        if (faccessat(folder, child, R_OK | W_OK | X_OK, AT_EACCESS) < 0 &&
            fchmodat(folder, child, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
        if (depth == OPEN_DEPTH_MAX ? !move_to_top(removal, folder, child)
                                    : !empty_folder(removal, folder, child, depth + 1) ||
                                          unlinkat(folder, child, AT_REMOVEDIR) < 0)
            return false;
    }
    return true;
}

struct result tree_remove(const char *path, struct error *err)
{
    AUTO_CLOSE int top = open_folder(AT_FDCWD, path);
    struct removal removal = {.top = top};
    unsigned long moved_before;
    bool is_emptied;

    do {
        moved_before = removal.moved;
        is_emptied = top >= 0 && empty_folder(&removal, top, ".", 0);
    } while (is_emptied && removal.moved != moved_before);
    if ((!is_emptied || rmdir(path) < 0) && errno != ENOENT)
        return error_errno(err, "cannot remove %s", path);
    return RESULT_OK;
}

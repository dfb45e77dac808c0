/* Walks a path one name at a time, and looks at each link before it is followed. */
#include "vm-launcher/copy/host_path.h"
#include "base/descriptor_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

enum {
    LINKS_MAX = 40
};

static bool is_writable_by_guest(int folder, const char *const *guest_writable_folders)
{
    struct path real;

    if (!realpath(descriptor_path_of(folder).text, real.text))
        return true;
    TEXTS_FOREACH (guests, guest_writable_folders)
        if (path_within(real.text, guests))
            return true;
    return false;
}

/* Detects the kernel's links in /proc. The target of such a link need not be a path: "pipe:[7]". */
static bool leads_to_open_file(int folder, const char *name)
{
    struct statfs system;
    struct stat status;

    return fstatfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC &&
           fstatat(folder, name, &status, 0) == 0 && !S_ISDIR(status.st_mode);
}

static void move_to(int *fd, int next)
{
    fd_close(fd);
    *fd = next;
}

struct result host_path_pin(const char *path, const char *const *guest_writable_folders, int *fd,
                            struct path *pinned, bool *is_open_file, struct error *err)
{
    struct path rest;

    *is_open_file = false;
    TRY(path_format(&rest, err, "%s", path));
    move_to(fd, open(".", O_PATH | O_CLOEXEC));
    for (unsigned links = 0; *rest.text;) {
        if (rest.text[0] == '/')
            move_to(fd, open("/", O_PATH | O_CLOEXEC));

        const char *start = rest.text + strspn(rest.text, "/");
        const char *after = strchrnul(start, '/');
        struct path name;
        struct path target = {0};
        struct stat status = {0};

        TRY(path_format(&name, err, "./%.*s", (int)(after - start), start));

        AUTO_CLOSE int next = openat(*fd, name.text, O_PATH | O_NOFOLLOW | O_CLOEXEC);

        if (next < 0 ? errno != ENOENT : fstat(next, &status) < 0)
            return error_errno(err, "cannot reach %s", path);
        if (S_ISDIR(status.st_mode)) {
            move_to(fd, fd_move(&next));
            TRY(path_format(&rest, err, "%s", after + strspn(after, "/")));
        } else if (!S_ISLNK(status.st_mode) && after[strspn(after, "/")]) {
            return error_set(err, "cannot copy to %s: its folder does not exist", path);
        } else if (!S_ISLNK(status.st_mode)) {
            return path_format(pinned, err, "/proc/self/fd/%d/%s", *fd, start);
        } else if (!*after && leads_to_open_file(*fd, name.text)) {
            *is_open_file = true;
            return path_format(pinned, err, "/proc/self/fd/%d/%s", *fd, start);
        } else if (is_writable_by_guest(*fd, guest_writable_folders)) {
            return error_usage(err,
                               "%s leads through a link in a volume, which the guest may have "
                               "made; name the place itself",
                               path);
        } else if (links++ == LINKS_MAX ||
                   readlinkat(next, "", target.text, sizeof target.text - 1) <= 0) {
            return error_usage(err, "cannot follow the links in %s", path);
        } else {
            TRY(path_format(&rest, err, "%s%s", target.text, after));
        }
    }
    return path_format(pinned, err, "/proc/self/fd/%d/.", *fd);
}

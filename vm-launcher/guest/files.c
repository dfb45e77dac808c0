/* Files that the init writes into the guest's root. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/file.h"
#include "base/paths.h"
#include "vm-launcher/guest/guest.h"

struct result files_make_folder_for(const char *path, struct error *err)
{
    AUTO_FREE char *copy = strdup(path);

    return copy ? folder_make(dirname(copy), 0755, err) : error_no_memory(err);
}

bool files_is_in_volume(const char *path)
{
    AUTO_FREE char *copy = strdup(path);
    struct statfs system;

    if (!copy)
        return true;
    /* The folders count too: the file may be missing, or a link that leads out of the volume. */
    for (char *end = strchr(copy, '\0'); end; end = strrchr(copy, '/')) {
        *end = '\0';
        if (statfs(copy, &system) == 0 && system.f_type == FUSE_SUPER_MAGIC)
            return true;
    }
    return false;
}

/* People protect resolv.conf with `chattr +i`, which must not keep a kept disk from booting. */
static bool clear_immutable_flag(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    int flags = 0;

    return ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 &&
           ioctl(fd, FS_IOC_SETFLAGS, &(int){flags & ~(FS_IMMUTABLE_FL | FS_APPEND_FL)}) == 0;
}

struct result files_put(const char *path, struct span content, struct error *err)
{
    struct stat status;

    TRY(files_make_folder_for(path, err));
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        unlink(path);

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    if (fd < 0 && errno == EPERM && clear_immutable_flag(path))
        fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || result_failed(fd_write_all(fd, content)) || ftruncate(fd, (off_t)content.len) < 0)
        return error_errno(err, "cannot write %s", path);
    return RESULT_OK;
}

struct result files_ignore_failure(struct result written)
{
    return errno == EIO || errno == ENOMEM ? written : RESULT_OK;
}

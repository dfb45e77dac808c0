/* keyweir-repair: runs e2fsck on the disk that is its standard input, and exits with e2fsck's
 * status. A guest wrote the file system, so e2fsck gets a jail with nothing else in it. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/lockdown.h"
#include "base/nvlist.h"
#include "vm-launcher/jail.h"
#include "vm-launcher/store/disk/repair_request.h"

#define DISK_PATH "/disk"
#define MEMORY_MAX (8ULL << 30)

enum {
    CPU_SECONDS_MAX = 1800
};

static bool limit(int resource, rlim_t max)
{
    struct rlimit now;

    return getrlimit(resource, &now) == 0 &&
           (now.rlim_max <= max ||
            setrlimit(resource, &(struct rlimit){.rlim_cur = max, .rlim_max = max}) == 0);
}

/* Returns only on failure. */
static struct result run(char *e2fsck, char *option, struct error *err)
{
    /* The disk is reopened by path, because a descriptor from another mount namespace cannot be
     * mounted in this one. */
    AUTO_FREE char *path = realpath("/proc/self/fd/0", NULL);
    AUTO_CLOSE int disk = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    off_t size = lseek(STDIN_FILENO, 0, SEEK_END);
    struct jail jail = {0};

    TRY(jail_add(&jail, disk, DISK_PATH, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, err));
    TRY(jail_add_program(&jail, e2fsck, err));
    TRY(jail_enter(&jail, JAIL_WITHOUT_PROC, err));
    TRY(jail_seal("/", err));
    TRY(lockdown_drop_capabilities(err));
    if (size > 0 && limit(RLIMIT_FSIZE, (rlim_t)size) && limit(RLIMIT_CPU, CPU_SECONDS_MAX) &&
        limit(RLIMIT_AS, MEMORY_MAX))
        execve(e2fsck, (char *[]){e2fsck, "-f", option, DISK_PATH, NULL},
               (char *[]){"EXT2FS_NO_MTAB_OK=1", NULL});
    return error_errno(err, "cannot start %s", e2fsck);
}

int main(void)
{
    struct buffer bytes = {0};
    struct error err;

    fd_add_content(REPAIR_FD_REQUEST, &bytes);
    close(REPAIR_FD_REQUEST);

    struct nv_reader request = nv_read(buffer_span(&bytes));
    const char *e2fsck = nv_text(&request, REPAIR_E2FSCK);
    const char *option = nv_text(&request, REPAIR_OPTION);

    if (request.failed)
        error_set(&err, "only keyweir starts this program");
    else
        run((char *)e2fsck, (char *)option, &err);
    _exit(error_report(&err));
}

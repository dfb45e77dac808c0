/* Has e2fsck check a kept disk that its last guest did not leave clean. */
#include <sched.h>

#include "base/file.h"
#include "base/helper.h"
#include "base/nvlist.h"
#include "vm-launcher/store/disk/disk.h"
#include "vm-launcher/store/disk/repair_request.h"

/* The layout of ext4's superblock. Its numbers are little-endian, and each of these flags is in its
 * field's first byte. */
enum {
    SUPERBLOCK_OFFSET = 1024,
    STATE_AT = 0x3a,
    STATE_HAS_ERRORS = 0x2,
    INCOMPATIBLE_FEATURES_AT = 0x60,
    FEATURE_NEEDS_RECOVERY = 0x4,
};

/* Bits of e2fsck's exit status. */
enum {
    E2FSCK_REPAIRED = 1 | 2,
    E2FSCK_ERRORS_LEFT = 4,
};

/* e2fsck's output has file names that the guest chose, so it is dropped. */
static struct result run_e2fsck(const struct disk *disk, int user_namespace, const char *option,
                                int *status, struct error *err)
{
    CLEANUP(buffer_free) struct buffer request = {0};
    AUTO_CLOSE int request_file = -1;
    struct path found;
    struct path e2fsck;
    struct child repair;

    if (!path_find_program("e2fsck", &found) || !realpath(found.text, e2fsck.text))
        return error_set(err, "the disk '%s' must be checked, which needs e2fsck from e2fsprogs",
                         disk->name);
    nv_add_text(&request, REPAIR_E2FSCK, e2fsck.text);
    nv_add_text(&request, REPAIR_OPTION, option);
    if (request.failed)
        return error_no_memory(err);
    TRY(file_in_memory("request", buffer_span(&request), &request_file, err));

    const int fds[REPAIR_FD_COUNT] = {[STDIN_FILENO] = disk->fd,
                                      [STDOUT_FILENO] = -1,
                                      [STDERR_FILENO] = -1,
                                      [REPAIR_FD_REQUEST] = request_file};
    const struct spawn spawn = {.fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .new_session = true,
                                .namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET |
                                              CLONE_NEWIPC | CLONE_NEWUTS,
                                .user_namespace = user_namespace};

    TRY(helper_spawn(&repair, HELPER_REPAIR, &spawn, err));
    *status = child_wait(&repair);
    return RESULT_OK;
}

struct result disk_repair(const struct disk *disk, int user_namespace, struct error *err)
{
    uint8_t superblock[INCOMPATIBLE_FEATURES_AT + 1];
    int status;

    if (pread(disk->fd, superblock, sizeof superblock, SUPERBLOCK_OFFSET) <
        (ssize_t)sizeof superblock)
        return error_set(err, "cannot read the disk '%s'; remove it with 'keyweir disk rm'",
                         disk->name);
    if (superblock[STATE_AT] & STATE_HAS_ERRORS)
        notice("the disk '%s' has errors; repairing it", disk->name);
    else if (!(superblock[INCOMPATIBLE_FEATURES_AT] & FEATURE_NEEDS_RECOVERY))
        return RESULT_OK;
    /* -p stops at the first failed write, and keeps the journal. -y would ignore such a write, so
     * it is only the second attempt, and is not tried if the host's disk is full. */
    TRY(run_e2fsck(disk, user_namespace, "-p", &status, err));
    if (status & ~E2FSCK_REPAIRED && fd_is_on_full_disk(disk->fd))
        return error_set(err,
                         "cannot repair the disk '%s': no space is left in the host's state "
                         "folder; free some, and run again",
                         disk->name);
    if ((status & ~E2FSCK_REPAIRED) == E2FSCK_ERRORS_LEFT)
        TRY(run_e2fsck(disk, user_namespace, "-y", &status, err));
    if (status & ~E2FSCK_REPAIRED)
        return error_set(err,
                         "cannot repair the disk '%s': e2fsck exited with %d. Import an export of "
                         "it, or remove it with 'keyweir disk rm'",
                         disk->name, status);
    return RESULT_OK;
}

/* Passes the host's changes in the volumes to the kernel. A thread does it, because both sides may
 * make it wait. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

#include "vm-launcher/guest/guest.h"
#include "vm-launcher/host_change.h"

static int share = -1;
static int kernel = -1;
static int cache_control = -1;

static bool were_changes_lost(const char *changes, size_t len)
{
    struct host_change change;

    for (size_t at = 0; at + sizeof change <= len; at += host_change_size(&change)) {
        memcpy(&change, changes + at, sizeof change);
        if (change.effects & CHANGE_DROP_MISSING_NAMES)
            return true;
    }
    return false;
}

static void *follow(void *unused)
{
    static struct {
        uint64_t share;
        char changes[HOST_CHANGES_BATCH_SIZE];
    } batch;

    batch.share = (uint64_t)share;
    while (ioctl(share, HOST_CHANGES_WAIT) == 0) {
        int len = ioctl(share, HOST_CHANGES_TAKE, batch.changes);

        if (len > 0 &&
            (write(kernel, &batch, sizeof batch.share + (size_t)len) < 0 ||
             (were_changes_lost(batch.changes, (size_t)len) && write(cache_control, "2", 1) < 0)))
            notice("cannot pass on a change in a volume: %s", strerror(errno));
    }
    return unused;
}

struct result host_changes_follow(const struct storage *storage, struct error *err)
{
    pthread_t thread;

    if ((share = storage->share) < 0)
        return RESULT_OK;
    if ((kernel = open("/proc/fs/volume-changes", O_WRONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "its kernel is not this keyweir's, and cannot follow the volumes");
    if ((cache_control = open("/proc/sys/vm/drop_caches", O_WRONLY | O_CLOEXEC)) < 0 ||
        (errno = pthread_create(&thread, NULL, follow, NULL)))
        return error_errno(err, "cannot start the thread that follows the volumes");
    return RESULT_OK;
}

void host_changes_catch_up(void)
{
    if (share >= 0)
        ioctl(share, HOST_CHANGES_CATCH_UP);
}

/* Syncs a kept disk and the volumes. A thread does it, because a slow disk can take minutes, and
 * the init must keep serving the host. */
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "base/texts.h"
#include "vm-launcher/guest/guest.h"

/* As linux/fs.h has it, which clashes with sys/mount.h. */
#define FIFREEZE _IOWR('X', 119, int)

enum {
    LOW_ROOM_BYTES = 64 << 20,
    NO_ROOM_BYTES = 8 << 10,
};

/* The thread's answer to one request. It is small enough to pass through a pipe in one piece. */
struct sync_outcome {
    struct result result;
    struct error err;
};

static int kept_disk = -1;
static int writable_share = -1;
static FILE *mounts;
static struct arena full_volumes_arena;
static const char **full_volumes; /* as of the latest check */
static int requests[2];
static int outcomes[2];
static uint64_t requested;
static uint64_t finished;

/* Returns NULL after the last one. A host's mount within a volume is a separate file system in the
 * guest. */
static const char *next_writable_volume(void)
{
    for (const struct mntent *mount; (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_type, "virtiofs") == 0 && hasmntopt(mount, MNTOPT_RW))
            return mount->mnt_dir;
    rewind(mounts);
    return NULL;
}

static bool has_less_room(const char *volume, uint64_t bytes)
{
    struct statvfs room;

    return statvfs(volume, &room) == 0 && room.f_blocks && room.f_bavail * room.f_frsize < bytes;
}

/* Returns NULL if no volume has filled up since the latest check. */
static const char *find_newly_full_volume(void)
{
    struct arena earlier_arena = full_volumes_arena;
    const char **earlier = MOVE(full_volumes);
    const char *found = NULL;

    full_volumes_arena = (struct arena){0};
    for (const char *volume; (volume = next_writable_volume());) {
        if (!has_less_room(volume, NO_ROOM_BYTES))
            continue;
        volume = arena_printf(&full_volumes_arena, "%s", volume);
        texts_add(&full_volumes_arena, &full_volumes, volume);
        if (!texts_contain(earlier, span_of(volume)))
            found = volume;
    }
    arena_free(&earlier_arena);
    return found;
}

/* write() reaches the host at once. A write through mmap() is sent later, and can fail unnoticed.
 * syncfs() on the share waits for such writes to any volume. Only syncfs() on the volume itself
 * reports their failure, but that makes the host sync a whole file system. So before the final
 * sync, only the volumes that are nearly full are synced. */
static struct result sync_volumes(bool is_final, struct error *err)
{
    struct result result =
        syncfs(writable_share) == 0 ? RESULT_OK : error_errno(err, "cannot write to a volume");

    /* The write that fills a volume is cut short, and the kernel treats that as a success. */
    const char *filled = find_newly_full_volume();

    if (filled)
        result = error_set(err, "the volume at %.500s has filled up, so a file may be incomplete",
                           filled);
    for (const char *volume; (volume = next_writable_volume());) {
        AUTO_CLOSE int folder = is_final || has_less_room(volume, LOW_ROOM_BYTES)
                                    ? open(volume, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                                    : -1;

        if (folder >= 0 && syncfs(folder) < 0)
            result = error_errno(err, "cannot write to the volume at %.500s", volume);
    }
    return result;
}

static struct result sync_disk(bool is_final, struct error *err)
{
    /* Freezing also empties the journal. EBUSY says that the guest has frozen it already. */
    if (syncfs(kept_disk) < 0 || (is_final && ioctl(kept_disk, FIFREEZE, 0) < 0 && errno != EBUSY))
        return error_errno(err, "cannot write to its disk");
    return RESULT_OK;
}

static void *serve_requests(void *unused)
{
    for (bool is_final; read(requests[0], &is_final, sizeof is_final) == sizeof is_final;) {
        struct sync_outcome outcome = {.result = RESULT_OK};

        /* The volumes come first, because the path to a volume may cross the disk, which may get
         * frozen. */
        if (writable_share >= 0 && result_failed(sync_volumes(is_final, &outcome.err)))
            outcome.result = RESULT_FAILED;
        if (kept_disk >= 0 && result_failed(sync_disk(is_final, &outcome.err)))
            outcome.result = RESULT_FAILED;
        if (write(outcomes[1], &outcome, sizeof outcome) < 0)
            break;
    }
    return unused;
}

struct result storage_watch(const struct guest_plan *plan, const struct storage *storage,
                            int *events, struct error *err)
{
    pthread_t thread;

    *events = -1;
    kept_disk = plan->settings.is_disk_kept ? storage->disk : -1;
    for (size_t i = 0; i < texts_count(plan->volumes); i++)
        if (!(plan->settings.read_only_volumes >> i & 1))
            writable_share = storage->share;
    if (kept_disk < 0 && writable_share < 0)
        return RESULT_OK;
    /* Opened now, since a job may well mount something over /proc. */
    if (!(mounts = setmntent("/proc/self/mounts", "re")))
        return error_errno(err, "cannot list its mounts");
    find_newly_full_volume();
    if (pipe2(requests, O_CLOEXEC) < 0 || pipe2(outcomes, O_CLOEXEC) < 0 ||
        (errno = pthread_create(&thread, NULL, serve_requests, NULL)))
        return error_errno(err, "cannot start the thread that syncs its files");
    *events = outcomes[0];
    return RESULT_OK;
}

uint64_t storage_request_sync(enum sync_kind kind)
{
    bool is_final = kind == SYNC_FINAL;

    if (kept_disk < 0 && writable_share < 0)
        return 0;
    /* The pipe holds far more requests than there can be jobs. */
    return write(requests[1], &is_final, sizeof is_final) == sizeof is_final ? ++requested
                                                                             : UINT64_MAX;
}

struct result storage_take_outcome(uint64_t *ticket, struct error *err)
{
    struct sync_outcome outcome;

    *ticket = ++finished;
    if (read(outcomes[0], &outcome, sizeof outcome) != sizeof outcome)
        return error_errno(err, "cannot learn whether its files were written");
    *err = outcome.err;
    return outcome.result;
}

bool storage_has_synced(uint64_t ticket)
{
    return finished >= ticket;
}

bool storage_is_syncing(void)
{
    return finished < requested;
}

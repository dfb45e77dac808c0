/* Collects descriptors, and has one thread at a time sync a batch of them. */
#include "audit/syncer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

enum {
    THREAD_STACK_SIZE = 256 << 10
};

/* Returns an errno, or 0. EINVAL is no failure: the file system does not support syncing. */
static int sync_one(int fd)
{
    return TEMP_FAILURE_RETRY(fsync(fd)) < 0 && errno != EINVAL ? errno : 0;
}

static void note_failure(int *first, int cause)
{
    *first = *first ? *first : cause;
}

static void *sync_all(void *context)
{
    struct syncer *syncer = context;
    const int *fds = (const int *)syncer->working.data;

    for (size_t i = 0; i < syncer->working.len / sizeof *fds; i++) {
        note_failure(&syncer->thread_failure, sync_one(fds[i]));
        note_failure(&syncer->thread_failure, close(fds[i]) < 0 ? errno : 0);
    }
    return NULL;
}

static bool is_waiting(const struct syncer *syncer, int fd)
{
    const int *fds = (const int *)syncer->waiting.data;
    struct stat wanted;
    struct stat other;

    for (size_t i = 0; i < syncer->waiting.len / sizeof *fds; i++)
        if (fstat(fd, &wanted) == 0 && fstat(fds[i], &other) == 0 && wanted.st_ino == other.st_ino)
            return true;
    return false;
}

void syncer_add(struct syncer *syncer, int fd)
{
    if (is_waiting(syncer, fd))
        return;

    AUTO_CLOSE int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy >= 0)
        buffer_add(&syncer->waiting, span_bytes(&copy, sizeof copy));
    /* Without a spare descriptor or memory, the sync blocks the caller and is not skipped. */
    if (copy < 0 || syncer->waiting.failed)
        note_failure(&syncer->failure, sync_one(fd));
    else
        fd_move(&copy);
}

static void take_outcome(struct syncer *syncer)
{
    syncer->is_working = false;
    note_failure(&syncer->failure, syncer->thread_failure);
    buffer_free(&syncer->working);
}

static bool start_thread(struct syncer *syncer)
{
    pthread_attr_t attributes;
    sigset_t all;

    if (pthread_attr_init(&attributes) != 0)
        return false;
    sigfillset(&all);

    bool has_started = pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE) == 0 &&
                       pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
                       pthread_create(&syncer->thread, &attributes, sync_all, syncer) == 0;

    pthread_attr_destroy(&attributes);
    return has_started;
}

static void take_waiting(struct syncer *syncer)
{
    syncer->working = syncer->waiting;
    syncer->waiting = (struct buffer){0};
}

static void sync_in_this_thread(struct syncer *syncer)
{
    sync_all(syncer);
    take_outcome(syncer);
}

void syncer_poll(struct syncer *syncer)
{
    if (syncer->is_working && pthread_tryjoin_np(syncer->thread, NULL) == 0)
        take_outcome(syncer);
    if (syncer->is_working || syncer->waiting.len == 0)
        return;
    take_waiting(syncer);
    syncer->is_working = start_thread(syncer);
    if (!syncer->is_working)
        sync_in_this_thread(syncer);
}

void syncer_finish(struct syncer *syncer)
{
    if (syncer->is_working) {
        pthread_join(syncer->thread, NULL);
        take_outcome(syncer);
    }
    take_waiting(syncer);
    sync_in_this_thread(syncer);
}

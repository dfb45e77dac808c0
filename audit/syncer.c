#include "audit/syncer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

enum {
    THREAD_STACK_SIZE = 256 << 10
};

/* Returns the errno. EINVAL comes from a file system that has no such thing as a sync. */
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
    /* Short of descriptors or memory, it is better to wait than to leave it undone. */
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

static void start_waiting(struct syncer *syncer, bool in_background)
{
    syncer->working = syncer->waiting;
    syncer->waiting = (struct buffer){0};
    syncer->is_working = in_background && start_thread(syncer);
    if (!syncer->is_working) {
        sync_all(syncer);
        take_outcome(syncer);
    }
}

void syncer_poll(struct syncer *syncer)
{
    if (syncer->is_working && pthread_tryjoin_np(syncer->thread, NULL) == 0)
        take_outcome(syncer);
    if (!syncer->is_working && syncer->waiting.len)
        start_waiting(syncer, true);
}

void syncer_finish(struct syncer *syncer)
{
    if (syncer->is_working) {
        pthread_join(syncer->thread, NULL);
        take_outcome(syncer);
    }
    start_waiting(syncer, false);
}

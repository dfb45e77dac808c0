/* Puts files on the disk from a thread of its own, so that no request waits for the disk. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"

/* A zeroed one is idle. */
struct syncer {
    struct buffer waiting; /* descriptors, which it owns */
    struct buffer working; /* the thread's, until that is joined */
    pthread_t thread;
    bool is_working;
    int thread_failure;
    int failure; /* the first errno */
};

/* Takes a copy of `fd`, which is a file or a folder. */
void syncer_add(struct syncer *syncer, int fd);
/* Takes note of what has ended, and starts on what waits. */
void syncer_poll(struct syncer *syncer);
/* Blocks until all is done, and frees it. `failure` stays. */
void syncer_finish(struct syncer *syncer);

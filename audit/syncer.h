/* Calls fsync() in a thread of its own, so that no request waits for the disk. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"

/* A zeroed syncer is idle. */
struct syncer {
    struct buffer waiting; /* descriptors, which it owns */
    struct buffer working; /* descriptors that belong to the thread until it is joined */
    pthread_t thread;
    bool is_working;
    int thread_failure;
    int failure; /* the first errno */
};

/* Takes a copy of `fd`, which is a file or a folder. */
void syncer_add(struct syncer *syncer, int fd);
/* Collects the result of a finished thread, and starts a thread for the waiting descriptors. */
void syncer_poll(struct syncer *syncer);
/* Blocks until everything is synced, and frees the syncer. `failure` stays valid. */
void syncer_finish(struct syncer *syncer);

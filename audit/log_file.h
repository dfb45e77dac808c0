/* The supervisor's part of a run's log: it finds, locks, rotates and syncs the file, and holds the
 * key for seals. netd, which has neither files nor the key, writes the records (audit/log.h). */
#pragma once

#include <event2/event.h>

#include "audit/log.h"
#include "policy/host_config.h"

/* All of it outlives the file. */
struct log_file_setup {
    const char *file; /* --audit: a path, "-" for standard output, or NULL for the default */
    const char *run;  /* its ID, which must be fit for a file's name */
    const struct audit_config *config;
    struct event_base *loop;
    /* A sync in the background has failed. Called at most once, from the loop. */
    void (*failed)(const struct error *err, void *context);
    void *context;
};

struct log_file;

/* Opens the file for appending. A file that another run is writing is an error. */
MUST_USE struct result log_file_open(const struct log_file_setup *setup, struct log_file **file,
                                     struct error *err);

/* The file's absolute path, or NULL for standard output. */
const char *log_file_path(const struct log_file *file);
/* Borrowed, and open for writing only. log_file_rotate() replaces it. */
int log_file_fd(const struct log_file *file);
/* Whether records also go to standard output. */
bool log_file_echoes(const struct log_file *file);
/* Whether a write can wait for a reader, and so for any length of time. */
bool log_file_may_block(const struct log_file *file);
/* What the writer needs to know, as of the opening. */
struct log_target log_file_target(const struct log_file *file);

bool log_file_sign(const struct log_file *file, struct span before, struct span after,
                   uint8_t signature[SEAL_SIGNATURE_SIZE]);
/* Renames the file to its next part, and starts an empty one. */
MUST_USE struct result log_file_rotate(struct log_file *file, struct error *err);
/* Puts what has been written on the disk, in the background. */
void log_file_sync(struct log_file *file);
/* The same, but blocks until it is there. Fails if any sync has failed. */
MUST_USE struct result log_file_finish(struct log_file *file, struct error *err);

void log_file_close(struct log_file *file);
DEFINE_OWNED(struct log_file, log_file_close)

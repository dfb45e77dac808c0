/* How much of a log a sink has. It is kept in the state folder, and can only lag behind. */
#pragma once

#include <jansson.h>

#include "audit/lines.h"

#define PROGRESS_FOLDER "shipped"

struct progress {
    struct path file;
    int lock;
    const char *log;
    struct log_position position;
    json_t *start; /* the `start` record in force there, or NULL */
};

/* `lock` stays -1 if another process is shipping this log there. */
MUST_USE struct result progress_open(const char *log, const char *sink, struct progress *progress,
                                     struct error *err);
MUST_USE struct result progress_save(const struct progress *progress, struct error *err);
void progress_close(struct progress *progress);

bool progress_is_complete(const char *log, const char *sink);
void progress_forget(const char *log, const char *sink);

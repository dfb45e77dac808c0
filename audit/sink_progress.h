/* How much of a log a sink has received. The stored position may lag behind the sink, but is
 * never ahead of it. */
#pragma once

#include <jansson.h>

#include "audit/lines.h"

#define PROGRESS_FOLDER "shipped"

struct sink_progress {
    struct path file;
    int lock;
    const char *log;
    struct log_position position;
    json_t *start; /* the `start` record of the run at that position, or NULL */
};

/* `lock` stays -1 if another process is shipping this log to this sink. */
MUST_USE struct result progress_open(const char *log, const char *sink,
                                     struct sink_progress *progress, struct error *err);
MUST_USE struct result progress_save(const struct sink_progress *progress, struct error *err);
void progress_close(struct sink_progress *progress);

bool progress_is_complete(const char *log, const char *sink);
void progress_forget(const char *log, const char *sink);

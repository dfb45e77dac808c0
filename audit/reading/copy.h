/* Finds a log's records in a copy that a sink or a container's runtime has kept. There they may
 * have a prefix or an envelope, come twice, and lie among other runs' records and other lines. */
#pragma once

#include "audit/lines.h"
#include "base/arena.h"

struct copied_record {
    struct span text; /* as keyweir wrote it, if nothing was changed */
    struct log_position position;
    struct copied_record *next;
};

struct log_copy {
    struct arena arena;
    struct copied_record *first; /* run by run */
    bool is_copy;                /* it shows signs of not being the log's own file */
    uint64_t other_lines;
    uint64_t repeats;
};

/* `copy` must be zeroed, and freed even after a failure. `name` is for errors. */
MUST_USE struct result log_copy_read(const char *file, const char *name, struct log_copy *copy,
                                     struct error *err);
void log_copy_free(struct log_copy *copy);

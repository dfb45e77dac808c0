/* A log's lines, through all its parts, also while it is written and rotated. */
#pragma once

#include "base/buffer.h"
#include "base/paths.h"

enum {
    /* Linux allows 6 MiB of arguments, and JSON takes up to six bytes for each. A longer line is no
     * record, and comes in pieces. */
    LINE_SIZE_MAX = 64 << 20
};

/* Of the next line. A zeroed one is the start. */
struct log_position {
    unsigned parts_before;
    uint64_t offset;
    uint64_t lines_before; /* in this part */
};

/* Set the first two fields, and zero the rest. */
struct log_lines {
    const char *log;
    struct log_position position;
    bool is_open;
    int fd;
    struct buffer bytes;
    size_t taken;
};

/* Gives the next whole line without its newline, until the next call; at the end, one with no
 * `data`. Later calls find what was written since. */
MUST_USE struct result log_lines_next(struct log_lines *lines, struct span *line,
                                      struct error *err);
/* At the end: what follows the last newline. */
struct span log_lines_rest(const struct log_lines *lines);
/* It can go on afterwards. */
void log_lines_close(struct log_lines *lines);

/* The file that has this part now. */
struct path log_file_at(const char *log, struct log_position position);

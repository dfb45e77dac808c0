/* Reads a log's lines through all its parts, also while the log is written and rotated. */
#pragma once

#include "base/buffer.h"
#include "base/paths.h"

enum {
    /* Linux allows 6 MiB of arguments, and JSON takes up to six bytes for each byte. A longer
     * line cannot be a record, and is returned in pieces. */
    LINE_SIZE_MAX = 64 << 20
};

/* Where the next line starts. A zeroed position is the start of the log. */
struct log_position {
    unsigned parts_before;
    uint64_t offset;
    uint64_t lines_before; /* in this part */
};

/* Set `log` and `position`, and zero the rest. */
struct log_lines {
    const char *log;
    struct log_position position;
    bool is_open;
    int fd;
    struct buffer bytes;
    size_t taken;
};

/* Gives the next whole line, without its newline. The line is valid until the next call. At the
 * end of the log, its `data` is NULL; a later call finds what was written since. */
MUST_USE struct result log_lines_next(struct log_lines *lines, struct span *line,
                                      struct error *err);
/* At the end of the log, gives the bytes after the last newline. */
struct span log_lines_rest(const struct log_lines *lines);
/* Keeps the position, so reading can continue afterwards. */
void log_lines_close(struct log_lines *lines);

/* The file that now holds the part of this position. */
struct path log_file_at(const char *log, struct log_position position);

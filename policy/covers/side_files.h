/* The files that editors and databases keep beside a file, and that hold parts of it. */
#pragma once

#include "base/paths.h"

/* By its name alone, such as notes.txt~ or app.db-wal. */
bool is_side_file(struct span name);
/* Finds the next path that the file at the absolute `path` could be a side file of. `cursor` starts
 * as 0. */
bool side_file_next_owner(const char *path, size_t *cursor, struct path *owner);

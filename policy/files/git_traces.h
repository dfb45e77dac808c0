/* Tells from file times whether git could have written a file. A sandbox can change or remove all
 * that is in a git folder, but it cannot set a time of change back. Times are nanoseconds of
 * CLOCK_REALTIME. */
#pragma once

#include "base/arena.h"

struct git_trace {
    const char *git_folder; /* without links */
    uint64_t created;       /* that folder; 0 if the file system does not tell */
    /* git writes the index after the files that it checks out. */
    uint64_t index_written;
    /* The last merge, reset or switch of branches. A commit or a `git status` is none. */
    uint64_t tree_switched;
    const struct git_trace *next;
};

/* One for each work tree that holds `path`, since a sandbox may have added an inner one. A failure
 * marks the arena. */
const struct git_trace *git_traces_above(struct arena *arena, const char *path);

/* git never writes into a file: it makes a new one. Where the file system keeps no time of birth,
 * this is the time of the last change. */
uint64_t file_made_at(const char *path);

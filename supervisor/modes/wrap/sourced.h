/* Finds the files that start-up files read, without running them. It follows ~, variables, loops
 * over patterns and braces, but no path that a command prints. */
#pragma once

#include "base/table.h"
#include "base/texts.h"

enum {
    SOURCED_MAX = 1024
};

struct sourced {
    const char **files;     /* the user's own, in the order in which they were found */
    const char **key_files; /* as in A_TOKEN=$(cat FILE) */
    bool is_cut_short;
    struct table seen;
    struct table variables; /* that the scripts have assigned, as patterns */
};

/* Adds to `sourced` what `script` names. `home` may be NULL. A failure marks the arena. */
void sourced_find(struct sourced *sourced, struct arena *arena, const char *home,
                  struct span script);
void sourced_free(struct sourced *sourced);

/* Finds the files that start-up files read, without running them. It follows ~, variables, loops
 * over patterns and braces, but no path that a command prints. */
#pragma once

#include "base/table.h"
#include "base/texts.h"

/* Set the first part, and zero the rest. */
struct sourced {
    const char *home; /* or NULL */
    const char *const *env;

    struct arena arena;     /* a failure marks it */
    const char **files;     /* the user's own, in the order in which they were found */
    const char **key_files; /* as in A_TOKEN=$(cat FILE) */
    bool has_too_many_paths;
    struct table seen;
    struct table variables; /* that the scripts have assigned, as patterns */
};

/* Adds to `sourced` the files that `script` names, and that no earlier script has named. */
void sourced_find(struct sourced *sourced, struct span script);

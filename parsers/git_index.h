/* Asks keyweir-parse what a git index lists. */
#pragma once

#include "base/error.h"
#include "base/texts.h"

enum {
    GIT_INDEX_SIZE_MAX = 512 << 20,
    GIT_INDEX_NAMES_MAX = 1000,
    GIT_INDEX_NAME_LEN_MAX = 2047,
};

/* Adds the files and links that the open index `fd` has at `wanted` or below, until `names` has
 * GIT_INDEX_NAMES_MAX. All are relative to the work tree, and no name has a "." or ".." in it.
 * `file` names the index in an error. */
MUST_USE struct result git_index_list(int fd, const char *file, const char *wanted,
                                      struct arena *arena, const char ***names, struct error *err);

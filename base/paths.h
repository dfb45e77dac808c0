/* Paths, folders, and the programs in them. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/texts.h"

struct path {
    char text[PATH_MAX];
};

/* A path that is too long is an error. The arguments may point into `path` itself. */
MUST_USE struct result path_format(struct path *path, struct error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Makes `path` and the folders above it. */
MUST_USE struct result folder_make(const char *path, mode_t mode, struct error *err);

/* A file in the folder of the running program. The first call settles that folder, so a daemon
 * still finds the installed files after an upgrade has moved its own away. */
MUST_USE struct result path_beside_program(const char *name, struct path *path, struct error *err);

/* Looks in PATH, and then where distributions keep programs that are not on it. */
bool path_find_program(const char *name, struct path *path);

/* What follows `folder` in `path`: "" for the folder itself, else from a slash on. NULL if it lies
 * elsewhere. Both are absolute, with links followed. */
const char *path_within(const char *path, const char *folder);

/* The names in a folder that start with no dot, sorted. A folder that is missing has none. */
const char **folder_list(struct arena *arena, const char *path);

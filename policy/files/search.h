/* Looks for the Sandboxfile that applies in the current folder. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct found_sandboxfile {
    const char *name;  /* NULL if there is none; absolute if it lies above the current folder */
    const char *start; /* the current folder, if the file lies above it; else NULL */
    const char *doubt; /* why the file must not be used unasked; or NULL */
};

/* Finds the nearest one, in the current folder or above. */
MUST_USE struct result sandboxfile_search(struct arena *arena, struct found_sandboxfile *found,
                                          struct error *err);

/* The folder that holds `path`, which is absolute; NULL for the root. */
const char *folder_above(struct arena *arena, const char *path);
/* `name` in `folder`, which may be the root. */
const char *path_in_folder(struct arena *arena, const char *folder, const char *name);

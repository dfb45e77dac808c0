/* Where keyweir keeps things, and where its helper programs are. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

enum folder {
    FOLDER_STATE,  /* KEYWEIR_STATE_DIR, else keyweir under XDG_STATE_HOME */
    FOLDER_CACHE,  /* keyweir under XDG_CACHE_HOME; only what can be made again */
    FOLDER_CONFIG, /* keyweir under XDG_CONFIG_HOME */
};

struct path {
    char text[PATH_MAX];
};

/* A path that is too long is an error. The arguments may point into `path` itself. */
MUST_USE struct result path_format(struct path *path, struct error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

MUST_USE struct result folder_home(struct path *path, struct error *err);

/* `below` inside one of keyweir's folders; "" is the folder itself. */
MUST_USE struct result folder_path(enum folder folder, const char *below, struct path *path,
                                   struct error *err);

/* The same, and makes it a folder for this user alone if it is missing. */
MUST_USE struct result folder_ensure(enum folder folder, const char *below, struct path *path,
                                     struct error *err);

/* Makes `path` and the folders above it. */
MUST_USE struct result folder_make(const char *path, mode_t mode, struct error *err);

/* A file in the folder of the running program. */
MUST_USE struct result path_beside_program(const char *name, struct path *path, struct error *err);

/* Where keyweir keeps things. */
#pragma once

#include "base/paths.h"

/* A tenant's state folder lies within the daemon's. This variable names the daemon's. */
#define HOST_STATE_VARIABLE "KEYWEIR_HOST_STATE_DIR"

enum folder {
    FOLDER_STATE,  /* KEYWEIR_STATE_DIR, else keyweir under XDG_STATE_HOME */
    FOLDER_CACHE,  /* keyweir under XDG_CACHE_HOME; only what can be made again */
    FOLDER_CONFIG, /* keyweir under XDG_CONFIG_HOME */
};

MUST_USE struct result folder_home(struct path *path, struct error *err);

/* `below` inside one of keyweir's folders; "" is the folder itself. */
MUST_USE struct result folder_path(enum folder folder, const char *below, struct path *path,
                                   struct error *err);

/* As folder_path(), and creates the folder with mode 0700 if it is missing. */
MUST_USE struct result folder_ensure(enum folder folder, const char *below, struct path *path,
                                     struct error *err);

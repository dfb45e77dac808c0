/* Where keyweir keeps things. */
#pragma once

#include "base/paths.h"

/* For a tenant's process, whose own state folder lies within the daemon's, it names that one. */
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

/* The same, and makes it a folder for this user alone if it is missing. */
MUST_USE struct result folder_ensure(enum folder folder, const char *below, struct path *path,
                                     struct error *err);

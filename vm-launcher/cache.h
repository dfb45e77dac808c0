/* Files that take long to make, and are kept in the user's cache. For vm-launcher/ alone. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct recipe {
    const char *folder;  /* in the cache */
    struct span subject; /* what it is made from; a newer file of the same subject replaces it */
    struct span state;   /* all that would make the file differ */
    const char *notice;  /* shown if it has to be made */
    struct span script;  /* for sh, which gets `source`, `input` and the path to write */
    const char *source;
    struct span input; /* becomes a file */
};

/* Opens the file, making it first if need be. Runs at the same time wait for one another. */
MUST_USE struct result cache_open(const struct recipe *recipe, int *fd, struct error *err);

MUST_USE struct result kernel_open(int *fd, struct error *err);
/* An erofs image of a folder or a tar. */
MUST_USE struct result image_open(const char *path, int *fd, struct error *err);

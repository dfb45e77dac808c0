/* Files that take long to make, and are kept in the user's cache. For vm-launcher/ alone. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct recipe {
    const char *folder;  /* in the cache */
    const char *subject; /* what it is made from; a newer file of the same subject replaces it */
    struct span state;   /* all else that would make the file differ */
    const char *notice;  /* shown if it has to be made; may be NULL */
    struct span script;  /* for sh, in a folder that has the file "input". It writes "made". */
    const char *const *arguments;
    struct span input;
};

/* Opens the file, making it first if need be. Runs at the same time wait for one another. */
MUST_USE struct result cache_open(const struct recipe *recipe, int *fd, struct error *err);

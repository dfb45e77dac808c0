/* Files that take long to make, and are kept in the user's cache. For vm-launcher/ alone. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct cache_recipe {
    const char *folder;  /* within the cache folder */
    const char *subject; /* what it is made from; a newer file of the same subject replaces it */
    struct span state;   /* everything else that affects the file's content */
    const char *notice;  /* shown if it has to be made; may be NULL */
    struct span script;  /* runs under sh; reads ./input and writes ./made */
    const char *const *arguments;
    struct span input;
};

/* Opens the file, and builds it first if it is not cached. Concurrent runs wait for one another. */
MUST_USE struct result cache_open(const struct cache_recipe *recipe, int *fd, struct error *err);

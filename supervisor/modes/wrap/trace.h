/* Follows a path as the kernel does, and notes each folder and link on the way. */
#pragma once

#include <sys/stat.h>

#include "base/texts.h"

/* All are absolute, and have no link before their last part. */
struct trace {
    const char **folders;
    const char **links;
    const char *end; /* where the path leads, or its first part that is missing */
    bool exists;
    bool is_missing;    /* if neither, it is out of the user's reach */
    bool is_cut_short;  /* `end` is a folder above the one that was asked for */
    struct stat status; /* if it exists */
};

/* A failure marks the arena. */
struct trace trace_path(struct arena *arena, const char *path);

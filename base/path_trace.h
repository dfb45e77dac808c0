/* Resolves a path as the kernel does, and lists each folder and symbolic link on the way. */
#pragma once

#include <sys/stat.h>

#include "base/texts.h"

/* Each path here is absolute, and only its last part can be a link. */
struct trace {
    const char **folders;
    const char **links;
    const char *end; /* where the path leads, or its first part that is missing */
    bool exists;
    bool is_missing;    /* if the path neither exists nor is missing, the user cannot reach it */
    bool is_cut_short;  /* `end` is a folder above the one that was asked for */
    struct stat status; /* if it exists */
};

/* A failure marks the arena. */
struct trace trace_path(struct arena *arena, const char *path);

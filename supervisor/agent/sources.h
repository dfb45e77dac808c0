/* Finds what a project's lock files and remotes call for. */
#pragma once

#include "parsers/package_sources.h"

/* A host or repository that one of the project's files names. */
struct named_source {
    struct package_source source;
    const char *file; /* from the project's folder on */
    bool is_remote;
    bool is_users_own; /* no sandbox can have written it there */
    struct named_source *next;
};

struct project_sources {
    const char *repository; /* its git folder, which all its work trees share; need not exist */
    const char **presets;
    struct named_source *named;
    const char **warnings;
};

/* All lies in the arena. A file that cannot be read gives a warning. */
MUST_USE struct result project_sources_find(const char *project, struct arena *arena,
                                            struct project_sources *found, struct error *err);

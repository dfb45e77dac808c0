/* Has keyweir-parse find where a project's files say that its packages and commits come from. A
 * sandbox may have written them. */
#pragma once

#include "base/texts.h"
#include "parsers/process.h"

enum {
    SOURCES_FILE_SIZE_MAX = 128 << 20,
    SOURCES_PER_FILE_MAX = 256,
    SOURCE_TEXT_MAX = 400,
};

struct package_source {
    const char *host;       /* a name with a dot in it, and perhaps a port */
    bool is_plain_http;     /* else HTTPS */
    const char *repository; /* its path, if this is a git repository; else NULL */
    const char *ssh_prefix; /* what precedes that path, if it is reached by SSH; else NULL */
    struct package_source *next;
};

/* Lists the distinct sources in the order of the file. `markers` are as `sources` in
 * conf/lock_files.yaml. With NULL, the file is git's settings, and its remotes are listed. */
MUST_USE struct result package_sources_list(int fd, const char *file, const char *const *markers,
                                            struct arena *arena, struct package_source **sources,
                                            struct error *err);

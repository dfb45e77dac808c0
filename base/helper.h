/* keyweir's own programs, which all lie in one folder: their names, and how they are started.
 * A new program needs a value here and a row in helper.c. */
#pragma once

#include "base/child.h"
#include "base/paths.h"

enum helper_program {
    HELPER_KEYWEIR, /* the command line and the supervisor */
    HELPER_DAEMON,
    HELPER_SELFTEST,
    HELPER_CHANGES,
    HELPER_FETCH,
    HELPER_FRONT,
    HELPER_GATE,
    HELPER_IMAGE,
    HELPER_INIT,
    HELPER_INSPECT,
    HELPER_NETD,
    HELPER_OPENSANDBOX,
    HELPER_PARSE,
    HELPER_REPAIR,
    HELPER_SHARE,
    HELPER_SHIP,
    HELPER_VMM,
    HELPER_WRAP,
    HELPER_COUNT
};

/* Opens each program that a sandbox may need. From then on this process runs them from those
 * descriptors, so an upgrade or a removal of the installed files does not reach the sandbox.
 * A program that is missing is reported only when it is needed. */
MUST_USE struct result helpers_pin(struct error *err);
bool helper_is_pinned(enum helper_program helper);

/* As child_start(), but `spawn->argv` has only the arguments after the program's name, and may be
 * NULL. A program that is not pinned is the one that is installed now. */
MUST_USE struct result helper_spawn(struct child *child, enum helper_program helper,
                                    const struct spawn *spawn, struct error *err);

/* Replaces this process with the installed program, and sets argv[0]. Returns only on failure. */
struct result helper_exec(enum helper_program helper, char **argv, struct error *err);

/* Gives a descriptor of the program's file, for the caller to read and close. */
MUST_USE struct result helper_open(enum helper_program helper, int *fd, struct error *err);

/* Where the program is installed. */
MUST_USE struct result helper_path(enum helper_program helper, struct path *path,
                                   struct error *err);

/* A root folder that has only what one program needs. */
#pragma once

#include "base/error.h"
#include "base/span.h"

enum {
    JAIL_MOUNTS_MAX = 64
};

/* Initialise it with zeros. The process needs a mount namespace of its own, and capabilities in its
 * user namespace. */
struct jail {
    struct {
        int tree;
        const char *target;
    } mounts[JAIL_MOUNTS_MAX];
    size_t count;
};

/* `attributes` are MOUNT_ATTR_* flags. `source` is an O_PATH descriptor; `target` is borrowed. */
MUST_USE struct result jail_add(struct jail *jail, int source, const char *target,
                                unsigned attributes, struct error *err);
/* Mounts the host's `path` at the same path in the jail. Does nothing if the host lacks it. */
MUST_USE struct result jail_add_path(struct jail *jail, const char *path, unsigned attributes,
                                     struct error *err);
/* Mounts a program and the system's libraries, read-only. */
MUST_USE struct result jail_add_program(struct jail *jail, const char *path, struct error *err);

enum jail_proc {
    JAIL_WITHOUT_PROC,
    JAIL_WITH_PROC, /* it shows the processes of this PID namespace */
};

/* Makes the jail this process's root folder. */
MUST_USE struct result jail_enter(struct jail *jail, enum jail_proc proc, struct error *err);
/* Makes one mount read-only, but not the mounts within it. */
MUST_USE struct result jail_seal(const char *path, struct error *err);

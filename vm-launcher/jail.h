/* A root folder that has only what one program needs. */
#pragma once

#include "base/error.h"
#include "base/span.h"

enum {
    JAIL_MOUNTS_MAX = 64
};

/* Starts as zeros. Needs the capabilities of a user namespace, and a mount namespace of its own. */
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
/* The host's own path, if it has that. */
MUST_USE struct result jail_add_path(struct jail *jail, const char *path, unsigned attributes,
                                     struct error *err);
/* A program, and the system's libraries, read-only. */
MUST_USE struct result jail_add_program(struct jail *jail, const char *path, struct error *err);

/* Moves in. `with_processes` gives it a /proc of this pid namespace's. */
MUST_USE struct result jail_enter(struct jail *jail, bool with_processes, struct error *err);
/* Makes one mount read-only, and not those within it. */
MUST_USE struct result jail_seal(const char *path, struct error *err);

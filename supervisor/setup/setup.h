/* Gives a sandbox what its stages of setup install. These calls block, and show their progress on
 * standard error. */
#pragma once

#include "supervisor/spec.h"
#include "vault/lease.h"

enum setup_reuse {
    SETUP_REUSE_RESULTS,
    SETUP_RUN_AGAIN,
};

/* images.c */
/* Refuses stages that hold a secret's real value. */
MUST_USE struct result setup_check_values(const struct machine_spec *machine,
                                          const struct leases *leases, struct error *err);
/* Opens the result of the last stage, or else the sandbox's own image. Refuses an image that holds
 * a secret's file. Close `image` even after a failure. */
MUST_USE struct result setup_open_image(const struct spec *spec, enum setup_reuse reuse, int *image,
                                        struct error *err);

/* disks.c */
/* What the label of a disk has once the disk has had every step. A failure marks the arena. */
const char **setup_marks(const struct machine_spec *machine, struct arena *arena);
/* Runs the steps that a kept disk has not had, on that disk. */
MUST_USE struct result setup_update_disk(const struct spec *spec, struct disk *disk,
                                         struct error *err);

/* rebuild.c */
/* Reads the sandbox that `launch` names, and runs all its stages again. Reads no secret. */
MUST_USE struct result setup_rebuild(const struct launch *launch, struct error *err);

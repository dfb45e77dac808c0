/* Runs one stage of a sandbox's setup in a builder, and waits for it. For this folder alone. */
#pragma once

#include "supervisor/spec.h"

struct build {
    const struct spec *spec;
    const struct setup_stage *stage;
    int image;
    int output;              /* for the new image, unless there is a disk */
    const struct disk *disk; /* the kept disk on which the steps run, or NULL */
    /* The steps before this one are skipped. Afterwards, how many are done, even on failure. */
    size_t steps_done;
    int signal; /* that interrupted the build, or 0 */
};

MUST_USE struct result build_run(struct build *build, struct error *err);
/* Dies of the signal that interrupted the build, if one did. */
void build_end(struct build *build);

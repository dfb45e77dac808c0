/* Sets up a wrapped command's view of the host's files, and keeps its covers in place. */
#pragma once

#include "base/cover.h"

/* A zeroed struct is ready for use. */
struct wrap_mounts {
    struct cover_store store;
    struct arena arena;
    struct cover *watched;
    size_t watched_count;
};

/* Mounts this PID namespace's /proc, and carries out the plan. */
MUST_USE struct result wrap_mounts_apply(struct wrap_mounts *mounts, struct nv_reader *plan,
                                         struct error *err);

/* A cover is lost when a program outside replaces its file, as editors and logins do. This lays
 * such covers again. `lacks_file` tells that a file is gone, and may be about to come back. */
MUST_USE struct result wrap_mounts_restore(struct wrap_mounts *mounts, bool *lacks_file,
                                           struct error *err);

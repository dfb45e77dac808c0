#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Mounts this process namespace's /proc, and carries out the plan's steps. `covers` gets what
 * wrap_mounts_restore() needs, and borrows from the plan. */
MUST_USE struct result wrap_mounts_apply(struct span plan, struct buffer *covers,
                                         struct error *err);

/* A cover is lost when a program outside replaces its file, as editors and logins do. This lays it
 * again. `lacks_file` tells that a file is gone, and may be about to come back. */
MUST_USE struct result wrap_mounts_restore(const struct buffer *covers, bool *lacks_file,
                                           struct error *err);

/* Which file a path led to when it was read, so that a reload can tell that it was replaced. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct file_origin {
    const char *mount_source; /* the file's path outside, if it is mounted by itself; else NULL */
};

/* `path` may be NULL. A failure marks the arena. */
struct file_origin file_origin_of(const char *path, struct arena *arena);
struct file_origin file_origin_copy(const struct file_origin *origin, struct arena *arena);

/* A mount of a single file keeps showing the old file after an editor has put a new one in its
 * place. This fails if that has happened since `origin` was taken. */
MUST_USE struct result file_origin_check_mount(const struct file_origin *origin, const char *path,
                                               struct error *err);

/* Looks at files that a sandbox may have written. No call waits for a pipe, or loops over links. */
#pragma once

#include <sys/types.h>

#include "base/paths.h"

/* The S_IFMT part of the mode; 0 if nothing is there. A link is not followed. */
mode_t type_at(const char *path);
/* The folder that holds `path`; "" for the root. */
const char *folder_of(struct arena *arena, const char *path);
bool is_within_any(const char *path, const char *const *folders);

/* Where `path` leads, or would lead if its missing parts were made. A relative one starts from
 * `folder`. Adds each link on the way to `links`, unless that is NULL. NULL if the links loop, or
 * the path is too long. */
const char *resolve_links(struct arena *arena, const char *folder, struct span path,
                          const char ***links);

/* Adds the first `max` bytes of a regular file, and one more if it has more. False if there is no
 * such file, or it cannot be read. */
bool read_start(const char *path, size_t max, struct buffer *out);

/* The paths of at most `max` things in a folder. */
const char **list_paths(struct arena *arena, const char *folder, size_t max);

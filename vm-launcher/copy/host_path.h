/* Follows a path of the host's without following any link that a guest may have made. */
#pragma once

#include "base/paths.h"

/* `pinned` leads to the same place for as long as `fd` is open, whatever is renamed. Its last name
 * is "." for a folder; else it may be missing, and must not be followed. The exception is a
 * link of the kernel's to an open file, as /dev/stdout leads to, which sets `is_open_file`. */
MUST_USE struct result host_path_pin(const char *path, const char *const *guests_folders, int *fd,
                                     struct path *pinned, bool *is_open_file, struct error *err);

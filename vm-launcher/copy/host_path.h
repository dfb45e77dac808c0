/* Follows a path of the host's without following any link that a guest may have made. */
#pragma once

#include "base/paths.h"

/* `pinned` leads to the same place for as long as `fd` is open, whatever is renamed. For a folder,
 * its last name is ".". Any other last name may be missing, and must not be followed if it is a
 * link. The exception is a kernel's link to an open file, such as the target of /dev/stdout. That
 * sets `is_open_file`. */
MUST_USE struct result host_path_pin(const char *path, const char *const *guest_writable_folders,
                                     int *fd, struct path *pinned, bool *is_open_file,
                                     struct error *err);

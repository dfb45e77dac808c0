/* Reads or writes a descriptor to the end. These calls block, and errno tells a failure's cause. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Adds what is left to `out`. More than `max` bytes is an error, in which `what` names the source.
 */
MUST_USE struct result fd_read_all(int fd, const char *what, size_t max, struct buffer *out,
                                   struct error *err);
MUST_USE struct result fd_write_all(int fd, struct span bytes);

/* Bounds a detached sandbox's file of output, by dropping its middle. The start and the end stay,
 * and a line between them says how much is missing. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Call it after each write. `fd` can be read too. errno tells the cause. */
MUST_USE struct result output_cap_apply(int fd);

/* Adds the next piece to `out`, or nothing at the end. `position` starts at 0 and counts what was
 * dropped too, so a reader that follows the file misses and repeats nothing without a mark. Fails
 * with EWOULDBLOCK while the file is being shortened. */
MUST_USE struct result output_cap_read(int fd, uint64_t *position, struct buffer *out);

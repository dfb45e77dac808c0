/* Limits the size of a detached sandbox's output file by dropping its middle. The start and the end
 * stay, and a marker line between them says how much is missing. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Call it after each write. `fd` must be open for reading too. A failure sets errno. */
MUST_USE struct result output_cap_apply(int fd);

/* Adds the next piece of the file to `out`, or nothing at its end. `position` starts at 0 and also
 * counts the dropped bytes. So a reader that follows the file never gets a byte twice, and gets a
 * marker for what it has missed. Fails with EWOULDBLOCK while the file is being shortened. */
MUST_USE struct result output_cap_read(int fd, uint64_t *position, struct buffer *out);

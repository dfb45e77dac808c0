/* Reads a file that another program may be rewriting in place. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* As file_read(), but waits some seconds for a writer to finish, and fails if it does not. */
MUST_USE struct result file_read_stable(const char *path, size_t max, struct buffer *out,
                                        struct error *err);

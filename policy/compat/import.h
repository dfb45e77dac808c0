/* Makes a Sandboxfile from another tool's file. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Adds the Sandboxfile to `out`, and to `losses` a line for each thing that it does not carry. */
MUST_USE struct result import_file(const char *path, struct buffer *out, struct buffer *losses,
                                   struct error *err);

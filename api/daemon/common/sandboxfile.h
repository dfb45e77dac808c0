/* Writes the Sandboxfile of a sandbox that the daemon starts. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

/* The file has one sandbox, with these `keys`. It is both JSON and YAML. */
MUST_USE struct result sandboxfile_write(const char *name, const json_t *keys, struct buffer *out,
                                         struct error *err);

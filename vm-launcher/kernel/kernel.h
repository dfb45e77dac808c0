/* The guest's kernel: a slim build of the distribution's source. */
#pragma once

#include "base/error.h"

/* The caller frees `path`. */
MUST_USE struct result kernel_find_source(char **path, struct error *err);
/* Builds it the first time. */
MUST_USE struct result kernel_open(int *fd, struct error *err);

/* The guest's kernel: a slim build of the distribution's source. */
#pragma once

#include "base/paths.h"

/* The one that a package put beside the program, unless KEYWEIR_KERNEL_SOURCE asks for another. */
bool kernel_find_installed(struct path *path);
/* The caller frees `path`. */
MUST_USE struct result kernel_find_source(char **path, struct error *err);
/* Without an installed one, builds it the first time. */
MUST_USE struct result kernel_open(int *fd, struct error *err);

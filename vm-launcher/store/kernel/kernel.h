/* The guest's kernel: a slim build of the distribution's source. */
#pragma once

#include "base/paths.h"

/* Finds the kernel that a package installed beside the program. Returns false if
 * KEYWEIR_KERNEL_SOURCE asks for another. */
bool kernel_find_installed(struct path *path);
/* The caller frees `path`. */
MUST_USE struct result kernel_find_source(char **path, struct error *err);
/* Opens the installed kernel. If there is none, builds one the first time. */
MUST_USE struct result kernel_open(int *fd, struct error *err);

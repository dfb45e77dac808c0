/* Reads git's objects, with libgit2. */
#pragma once

#include "base/span.h"

/* Loads the library, and limits this process's memory. False if either fails. */
bool git_objects_load(void);
/* Whether HEAD's commit has `path`; with `bytes`, as a file that holds just those. */
bool git_objects_have(const char *git_folder, const char *path, const struct span *bytes);

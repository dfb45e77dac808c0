/* Reads git's objects, with libgit2. */
#pragma once

#include "base/buffer.h"

/* Loads the library, and limits this process's memory. False if either fails. */
bool git_objects_load(void);
/* Whether HEAD's commit has `path`; with `bytes`, as a file small enough to be added to those. */
bool git_objects_have(const char *git_folder, const char *path, struct buffer *bytes);

/* Finds the project that a folder belongs to. */
#pragma once

#include "base/arena.h"

/* The top of the user's own git work tree that holds `folder`, or else `folder`, which is absolute
 * and has no links. */
const char *project_folder_of(struct arena *arena, const char *folder);

/* Whether the user's home folder is `folder` or lies in it. */
bool folder_holds_home(const char *folder);

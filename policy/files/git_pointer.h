/* Reads the small files by which git leads from one folder to another, such as a `.git` file. */
#pragma once

#include "base/arena.h"

/* The path that the file holds after `prefix`, or NULL. */
const char *git_pointer_read(struct arena *arena, const char *file, struct span prefix);

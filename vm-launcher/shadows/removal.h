/* Removes a tree that a guest has made, whatever its modes and its depth. */
#pragma once

#include "base/error.h"

/* Follows no link below `path`. Nothing may be writing to the tree. */
MUST_USE struct result tree_remove(const char *path, struct error *err);

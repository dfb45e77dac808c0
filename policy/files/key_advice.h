/* Says which key is meant by one that is in the wrong place, or that is another tool's. */
#pragma once

#include "base/arena.h"

/* `known` has the keys that are valid there, separated by spaces. NULL if there is no advice. */
const char *key_advice(struct arena *arena, const char *key, const char *known);

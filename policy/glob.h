/* Patterns in which `*` stands for any text, slashes and dots included. */
#pragma once

#include "base/span.h"

bool pattern_matches(struct span pattern, struct span text);
/* Some text matches both. */
bool patterns_overlap(struct span a, struct span b);

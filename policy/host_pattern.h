/* Host names with wildcards, as canonical text. A leading "*." stands for one or more labels, and
 * "*" alone for any name. Every other `*` stands for any part of one label. */
#pragma once

#include "base/name.h"

/* Every name that `inner` matches, `outer` matches too. `inner` may be a plain name. */
bool host_pattern_covers(const char *outer, const char *inner);

/* Some name matches both. */
bool host_patterns_overlap(const char *a, const char *b);

/* The labels after the last that has a `*`. */
const char *host_pattern_domain(const char *pattern);

/* As name_canonical(). A label with a `*` must be ASCII. */
MUST_USE struct result host_pattern_canonical(struct span text, char pattern[NAME_SIZE]);

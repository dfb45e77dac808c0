/* Checks a line before it is signed. */
#pragma once

#include "base/span.h"

/* Whether the line is a seal of this run, exactly as audit/log.c writes one. `before` is the line
 * up to its signature, and `after` is the rest. */
bool seal_line_is_of_run(struct span before, struct span after, const char *sandbox,
                         const char *run);

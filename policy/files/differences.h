/* What one version of a sandbox allows that an earlier one did not, in any of its keys. */
#pragma once

#include "policy/sandbox.h"

/* Each text says what the sandbox may now do, such as "reach example.com". `before` is NULL for a
 * sandbox that was allowed nothing. A failure marks the arena. */
const char **differences_find(const struct sandbox *before, const struct sandbox *after,
                              struct arena *arena);
/* The same for `env`, which matters only where the command runs on the host. */
const char **differences_in_env(const struct sandbox *before, const struct sandbox *after,
                                struct arena *arena);

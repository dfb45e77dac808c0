/* The option -e, which sets a sandbox's variables but never to a real key. */
#pragma once

#include "base/error.h"
#include "base/texts.h"

/* Adds NAME=value to `env` for each of `typed`. A bare NAME takes this process's value, and adds
 * nothing if there is none. */
MUST_USE struct result env_options_resolve(const char *const *typed, struct arena *arena,
                                           const char ***env, struct error *err);

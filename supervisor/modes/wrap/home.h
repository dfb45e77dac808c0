/* Under `wrap`, an agent gets a home folder of keyweir's, one for each project. The user's own has
 * the real login, and settings that a sandbox should not change. */
#pragma once

#include "supervisor/supervisor.h"

/* Adds the variables that send agents there. */
MUST_USE struct result wrap_home_add_variables(struct supervisor *supervisor, const char ***env,
                                               struct error *err);
MUST_USE struct result wrap_home_plan(struct supervisor *supervisor, struct buffer *plan,
                                      struct error *err);

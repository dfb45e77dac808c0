/* Which of the user's variables a wrapped command inherits. */
#pragma once

#include "supervisor/supervisor.h"

/* Makes the command's whole environment. Adds $NAME to `withheld` for each credential that is left
 * out. Both lists are in the supervisor's arena. */
MUST_USE struct result wrap_variables(struct supervisor *supervisor, const char ***env,
                                      const char ***withheld, struct error *err);

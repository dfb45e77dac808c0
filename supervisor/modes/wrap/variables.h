/* Which of the user's variables a wrapped command inherits. */
#pragma once

#include "supervisor/supervisor.h"

/* Makes the command's whole environment. Adds to `withheld` each credential that it lacks, as
 * $NAME. The lists lie in netd's arena. */
MUST_USE struct result wrap_variables(struct supervisor *supervisor, const char ***env,
                                      const char ***withheld, struct error *err);

/* Decides which of the host's files a wrapped command cannot see or change. */
#pragma once

#include "supervisor/modes/wrap/covers/project_search.h"
#include "supervisor/modes/wrap/covers/reserve.h"
#include "supervisor/supervisor.h"

/* Adds the covers to keyweir-wrap's plan. `env` is the command's environment. Adds to `withheld`
 * what is hidden by default, so that the user can be told. */
MUST_USE struct result wrap_covers_plan(struct supervisor *supervisor,
                                        struct reservations *reservations,
                                        struct project_search *search, const char *const *env,
                                        struct buffer *plan, const char ***withheld,
                                        struct error *err);

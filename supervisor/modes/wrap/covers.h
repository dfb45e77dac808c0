/* Decides which of the host's files a wrapped command cannot see or change. */
#pragma once

#include "supervisor/modes/wrap/reserve.h"
#include "supervisor/supervisor.h"

/* Adds the steps that cover /run to `first`, and all others to `last`. `env` is the command's. Adds
 * to `withheld` what is hidden by default, for the user to hear. */
MUST_USE struct result wrap_covers_plan(struct supervisor *supervisor,
                                        struct reservations *reservations, const char *const *env,
                                        struct buffer *first, struct buffer *last,
                                        const char ***withheld, struct error *err);

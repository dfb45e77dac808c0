/* Keeps real values out of a sandbox's command. A shell expands "$KEY" before keyweir starts, so a
 * real value easily lands there. In both functions a failure marks the arena. */
#pragma once

#include "supervisor/spec.h"
#include "vault/lease.h"

/* Copies the command that was typed, or else the Sandboxfile's. Of keyweir's own arguments, those
 * with a real value are overwritten. */
const char *const *command_line_take(const struct spec *spec, const struct leases *leases,
                                     struct arena *arena);

/* Copies `command` with a placeholder for each real value, and tells the user if there was one. */
const char *const *command_line_conceal(const char *const *command, const struct leases *leases,
                                        struct arena *arena);

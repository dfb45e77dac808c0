/* Which parts of a Sandboxfile may change while its sandbox runs. */
#pragma once

#include "policy/sandbox.h"

/* Fails, and names the change, if going from `first` to `next` takes a new run. `late_secrets` has
 * each NAME[@HOST] that was lent or added since the start; those secrets may be new. */
MUST_USE struct result spec_check_changes(const struct sandbox *first, const struct sandbox *next,
                                          const char *const *late_secrets, struct error *err);

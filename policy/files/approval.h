/* The user's approval of what a Sandboxfile takes from the host. */
#pragma once

#include "policy/sandbox.h"

/* Asks the user, if the file is granted something of the host's that was not approved before. */
MUST_USE struct result require_approval(const struct sandbox *sandbox,
                                        const struct host_config *config, struct error *err);
/* Approves the file's grants without asking, and describes them in `out`. */
MUST_USE struct result approve_sandbox(const struct sandbox *sandbox, struct buffer *out,
                                       struct error *err);

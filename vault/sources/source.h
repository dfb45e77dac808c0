/* Gets real credentials from where the host keeps them. For netd alone. */
#pragma once

#include "policy/sandbox.h"
#include "vault/lease.h"

/* Reads each of the sandbox's secrets and makes a placeholder for it, in the same order.
 * An error names the secret and its source, never the value. */
MUST_USE struct result sources_lease_all(const struct sandbox *sandbox, struct leases *leases,
                                         struct error *err);

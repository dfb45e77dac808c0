/* Gets real credentials from where the host keeps them. For netd alone. */
#pragma once

#include "policy/sandbox.h"
#include "vault/lease.h"

/* Reads each of the sandbox's secrets and makes a placeholder for it.
 * An error names the secret and its source, never the value. */
MUST_USE struct result sources_lease_all(const struct sandbox *sandbox, struct leases *leases,
                                         struct error *err);

/* Takes off what an editor adds around a value, and refuses one that no header could carry.
 * `source` completes "secret 'NAME': the value in ...". */
MUST_USE struct result secret_value_clean(struct span *value, const char *name, const char *source,
                                          struct error *err);

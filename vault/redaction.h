/* Keeps real values out of records and messages. */
#pragma once

#include "vault/lease.h"

/* As exposure_mask(), for the sandbox's secrets and for the other keys in the host's environment.
 */
struct span redaction_mask(const struct leases *declared, const struct leases *undeclared,
                           struct span text, struct buffer *scratch);

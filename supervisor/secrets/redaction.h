/* Has netd's records and messages masked. */
#pragma once

#include "supervisor/netd.h"

/* For the sandbox's secrets, and for the keys in netd's own environment that it does not declare:
 * the sandbox may find those in a file. The gate is not told of them. */
MUST_USE struct result netd_start_redaction(struct netd *netd, struct error *err);

/* Has netd's records and messages masked. */
#pragma once

#include "supervisor/supervisor.h"

/* For the sandbox's secrets, and for the keys in netd's own environment that it does not declare:
 * the sandbox may find those in a file. The gate is not told of them. */
MUST_USE struct result supervisor_start_redaction(struct supervisor *supervisor, struct error *err);

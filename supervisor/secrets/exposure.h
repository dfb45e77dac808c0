/* Real values in the names that a sandbox looks up. */
#pragma once

#include "supervisor/supervisor.h"

/* Records a finding if the name holds one. True if the name must not leave. */
bool secret_stops_name(struct supervisor *supervisor, const char *name);

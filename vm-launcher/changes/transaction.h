/* Makes the selected changes on the host, all of them or none. */
#pragma once

#include "vm-launcher/changes/run.h"

/* Adds them to the run's record of what was applied. Fails with ERROR_STALE_REVISION if one of the
 * host's files has changed since the scan. A signal that would end the process undoes the work,
 * and takes effect then. */
MUST_USE struct result transaction_run(struct run *run, struct error *err);

/* Lists a run's shadows, and compares each with what the guest was shown and what the host has. */
#pragma once

#include "vm-launcher/changes/run.h"

/* Opens the run as run_open() does, and fills in its entries. */
MUST_USE struct result run_scan(struct run *run, const char *folder, bool takes_lock,
                                struct error *err);

/* Confines the file server to the volumes and the run's shadows. */
#pragma once

#include "base/error.h"
#include "vm-launcher/files/tree/tree.h"

/* Fills in the setup's folders and limits, from its plan. */
MUST_USE struct result confinement_enter(struct tree_setup *setup, struct error *err);

/* Keeps the covers within a guest's volumes in place. */
#pragma once

#include "vm-launcher/share_plan.h"

/* Lays each cover that is not in place. `watcher` is an inotify descriptor, which is set to become
 * readable when a cover may have been lost. */
MUST_USE struct result volume_covers_apply(const struct share_plan *plan, struct cover_store *store,
                                           int watcher, struct error *err);

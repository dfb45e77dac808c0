/* Makes a run's folder of shadows, and keeps or removes it when the run ends. See format.h. */
#pragma once

#include "base/paths.h"
#include "vm-launcher/shadows/plan.h"

struct shadow_store {
    struct path folder;
    int lock; /* held while the sandbox runs */
};

#define SHADOW_STORE_UNOPENED ((struct shadow_store){.lock = -1})

/* Makes the folder with an empty guest/, sets `plan->shadows`, and stores the plan. The changes of
 * an earlier run with the same ID are not lost. Adds lines about earlier runs to `notices`. */
MUST_USE struct result shadow_store_create(struct shadow_store *store, const char *id,
                                           struct share_plan *plan, struct buffer *notices,
                                           struct error *err);

/* Call it once the file server has ended. If no shadow differs from what the guest was shown, this
 * removes the folder. Otherwise it adds the lines of the closing summary to `summary`. */
MUST_USE struct result shadow_store_finish(struct shadow_store *store, const char *id,
                                           struct buffer *summary, struct error *err);
/* A store that was never finished is kept, unless the guest wrote nothing to it. */
void shadow_store_close(struct shadow_store *store);

/* Whether the sandbox that the store in `folder` belongs to is running. */
bool shadow_store_is_in_use(const char *folder);
/* Removes the store of a run that has ended. */
MUST_USE struct result shadow_store_discard(const char *folder, const char *id, struct error *err);

/* What keyweir-changes can be asked to do with the store in `folder`. */
#pragma once

#include "base/error.h"

MUST_USE struct result changes_diff(const char *folder, bool as_json, struct error *err);
/* Without `paths` it takes all. `status` is set if the exit status is not that of the error. */
MUST_USE struct result changes_apply(const char *folder, const char *const *paths, int *status,
                                     struct error *err);
MUST_USE struct result changes_fetch(const char *folder, struct error *err);
/* For the end of a run: prints the closing summary, or removes a store without changes. */
MUST_USE struct result changes_finish(const char *folder, struct error *err);

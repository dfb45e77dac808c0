/* The host's paths that a sandbox must not change or see, in any mode that gives it the host's
 * files. */
#pragma once

#include "base/cover.h"
#include "supervisor/supervisor.h"

/* The lists lie in the supervisor's arena. Their paths are as they were given, and may not exist.
 */
MUST_USE struct result covers_list(struct supervisor *supervisor, struct covered_paths *covers,
                                   struct error *err);

/* Tells the user that git tracks a hidden path. */
void covers_warn_of_tracked(struct supervisor *supervisor, const char *path);
/* The same for a redacted file. `name` is fit to print. */
void covers_warn_of_tracked_redacted(struct supervisor *supervisor, const char *name);

/* Lists the files that git tracks at a hidden path, which has no links, and tells the user. Git
 * would commit them as emptied or deleted, so they get a cover that cannot be opened. */
MUST_USE struct result covers_list_tracked(struct supervisor *supervisor, const char *path,
                                           const char ***files, struct error *err);

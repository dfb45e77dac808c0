/* Rebuilds a guest's git settings from those few that can make git run no program. */
#pragma once

#include "base/buffer.h"

/* `work_tree` becomes core.worktree, unless it is NULL; it must need no escapes. False if the
 * settings cannot be read, or include other files. Adds the name of each remote that is left out to
 * `dropped`, with a newline after it. */
bool harmless_config(struct span theirs, const char *work_tree, struct buffer *out,
                     struct buffer *dropped);

/* Adds a line "BRANCH REMOTE/THEIR_BRANCH" to `upstreams` for each branch with harmless tracking
 * settings, and all other settings to `others`, in a form to compare. False as above. */
bool harmless_config_split(struct span text, struct buffer *upstreams, struct buffer *others);

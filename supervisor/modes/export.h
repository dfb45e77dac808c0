/* The files through which another runner's sandbox gets its certificates and variables. */
#pragma once

#include "supervisor/supervisor.h"

/* Writes `ca.pem` and `env` in --export's folder, else in one that lasts as long as this run.
 * With `for_shell`, values are quoted where a shell needs that. `description` gets the paths and
 * the variables, and `folder` becomes the folder's real path. */
MUST_USE struct result export_files(struct supervisor *supervisor, bool for_shell,
                                    struct control_attachment *description, struct path *folder,
                                    struct error *err);

/* Adds one more, and gives its path. */
MUST_USE struct result export_file(const struct path *folder, const char *name, struct span content,
                                   struct arena *arena, const char **path, struct error *err);

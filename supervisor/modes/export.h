/* The files through which another runner's sandbox gets its certificates and variables. */
#pragma once

#include "supervisor/supervisor.h"

enum env_file_syntax {
    ENV_FILE_PLAIN, /* NAME=VALUE lines, as Docker reads them */
    ENV_FILE_SHELL, /* values are quoted where a shell needs that */
};

/* Writes `ca.pem` and `env` in --export's folder, or else in a folder that lasts as long as this
 * run. `description` gets the paths and the variables, and `folder` becomes the folder's real
 * path. */
MUST_USE struct result export_files(struct supervisor *supervisor, enum env_file_syntax syntax,
                                    struct control_attachment *description, struct path *folder,
                                    struct error *err);

/* Writes one more file in that folder, and gives its path. */
MUST_USE struct result export_file(const struct path *folder, const char *name, struct span content,
                                   struct arena *arena, const char **path, struct error *err);

/* Names what keyweir keeps for a project from one run to the next. */
#pragma once

#include "supervisor/spec.h"

/* These are plain names, such as claude-myapp-1f2e3d4c5b6a. Each starts with the one before it. */

/* For one agent, or else one sandbox, in one project. */
const char *project_base_name(const struct spec *spec, struct arena *arena);
/* Also tells apart the sandboxes in which a Sandboxfile runs one agent. */
const char *project_name(const struct spec *spec, struct arena *arena);
/* For a sandbox with an agent. Also tells images apart, since a disk cannot move to another. */
const char *project_disk_name(const struct spec *spec, struct arena *arena);

/* A secret text that is the same in each run of this sandbox of this project, by this user. */
MUST_USE struct result project_seed(const struct spec *spec, struct arena *arena, const char **seed,
                                    struct error *err);

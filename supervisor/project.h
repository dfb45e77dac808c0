/* Names what keyweir keeps for a project from one run to the next. */
#pragma once

#include "supervisor/spec.h"

/* Such as claude-myapp-1f2e3d4c: for one sandbox and agent in one project. It is a plain name. */
const char *project_name(const struct spec *spec, struct arena *arena);

/* A secret text that is the same in each run of this sandbox of this project, by this user. */
MUST_USE struct result project_seed(const struct spec *spec, struct arena *arena, const char **seed,
                                    struct error *err);

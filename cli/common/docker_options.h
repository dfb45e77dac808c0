/* The options that `run`, `wrap` and `exec` share with Docker's commands. */
#pragma once

#include "base/options.h"
#include "policy/sandbox.h"

enum docker_options_use {
    DOCKER_OPTIONS_RUN = 1,
    DOCKER_OPTIONS_WRAP = 2,
    DOCKER_OPTIONS_EXEC = 4,
};

enum {
    DOCKER_OPTIONS_MAX = 11
};

/* Writes the options of `use`, which fill `values`. Returns how many there are. */
size_t docker_options_list(enum docker_options_use use, struct sandbox_overrides *values,
                           struct option_spec options[DOCKER_OPTIONS_MAX]);
/* What to do in place of those of Docker's options that keyweir lacks. */
const struct option_advice *docker_options_advice(enum docker_options_use use);
/* Call it after parsing. Moves the values of -e out of the arguments, which `ps` shows to every
 * user. */
MUST_USE struct result docker_options_finish(struct sandbox_overrides *values, struct arena *arena,
                                             struct error *err);

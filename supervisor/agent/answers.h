/* Remembers what the user has answered about the hosts that a project's files name, so that each is
 * asked once. */
#pragma once

#include "base/error.h"
#include "base/texts.h"

/* Lists of rules. */
struct host_answers {
    const char **approved;
    const char **declined;
};

/* A record that is missing or cannot be read has no answers. A failure marks the arena. */
struct host_answers host_answers_load(const char *repository, struct arena *arena);
MUST_USE struct result host_answers_save(const char *repository, const struct host_answers *answers,
                                         struct error *err);

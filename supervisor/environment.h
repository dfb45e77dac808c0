/* A sandbox's environment variables. None of them ever holds a secret's real value. */
#pragma once

#include "supervisor/supervisor.h"

/* Starts from `inherited`, which may be NULL. `bundle` is the path of the certificates that the
 * sandbox trusts. The list is in the supervisor's arena. */
MUST_USE struct result environment_make(struct supervisor *supervisor, const char *const *inherited,
                                        const char *bundle, const char ***env, struct error *err);

/* Puts a secret's variables in `env`, with this placeholder. */
void environment_add_secret(const struct supervisor *supervisor, const char *secret_name,
                            const char *placeholder, struct arena *arena, const char ***env);

/* Copies `text` into the supervisor's arena, with a placeholder for each real value. A failure
 * marks the arena. */
const char *environment_conceal(struct supervisor *supervisor, const char *text);

/* The variables that a sandbox gets. No real value is ever among them. */
#pragma once

#include "supervisor/supervisor.h"

/* Starts from `inherited`, which may be NULL. `bundle` is the path of the certificates that the
 * sandbox trusts. The list lies in netd's arena. */
MUST_USE struct result environment_make(struct supervisor *supervisor, char *const *inherited,
                                        const char *bundle, const char ***env, struct error *err);

/* Puts a secret's variables in `env`, with this placeholder. */
void environment_add_secret(const struct supervisor *supervisor, const char *secret_name,
                            const char *placeholder, struct arena *arena, const char ***env);

/* `text` with placeholders for real values, in netd's arena, which notes a failure. */
const char *environment_conceal(struct supervisor *supervisor, const char *text);

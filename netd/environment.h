/* The variables that a sandbox gets. No real value is ever among them. */
#pragma once

#include "netd/netd.h"

/* Starts from `inherited`, which may be NULL. `bundle` is the path of the certificates that the
 * sandbox trusts. The list lies in netd's arena. */
MUST_USE struct result environment_make(struct netd *netd, char *const *inherited,
                                        const char *bundle, const char ***env, struct error *err);

/* Overwrites the variables of this process that secrets were read from. */
void environment_forget_secrets(struct netd *netd);

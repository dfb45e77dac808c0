/* Who a process is inside a new user namespace. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Maps `user` and `group` to themselves in the new namespace of process `pid`, or of this process
 * if that is 0. With `everyone`, which only root outside it can ask, all that this process has. */
MUST_USE struct result identity_map(pid_t pid, uid_t user, gid_t group, bool everyone,
                                    struct error *err);

/* In this process's new namespace, `user` and `group` are those that it had outside. */
MUST_USE struct result identity_map_as(uid_t user, gid_t group, uid_t outer_user, gid_t outer_group,
                                       struct error *err);

/* Writes a small file that exists, as in /proc. errno tells the cause. */
MUST_USE struct result setting_write(const char *path, const char *text);

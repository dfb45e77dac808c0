/* Writes the user and group ID maps of a new user namespace. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* From outside: the namespace of process `pid` gets our user and group under the same IDs. If we
 * are root, it gets every ID that we have. */
MUST_USE struct result id_map_process(pid_t pid, struct error *err);

/* From inside: `user` and `group` stand for the IDs that this process had outside. */
MUST_USE struct result id_map_self(uid_t user, gid_t group, uid_t outer_user, gid_t outer_group,
                                   struct error *err);

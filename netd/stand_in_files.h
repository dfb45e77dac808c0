/* Keeps the names that have stand-ins in the identity folder, so that they have the same addresses
 * after a restart. The sandbox chose these names, so netd reads them, not the supervisor.
 *
 * NETD_FD_NAMES has each name on a line, in the order of the stand-ins. NETD_FD_REUSED_NAMES has a
 * slot of NAME_SIZE bytes for each line; a name in the slot replaces the line. */
#pragma once

#include "base/error.h"
#include "ipc/stand_ins.h"

/* `identity_file` is for the error. */
MUST_USE struct result stand_in_files_read(struct stand_ins *stand_ins, const char *identity_file,
                                           struct error *err);
/* Call these before the name is given out. */
MUST_USE struct result stand_in_files_append(const char *name);
MUST_USE struct result stand_in_files_replace(size_t index, const char *name);

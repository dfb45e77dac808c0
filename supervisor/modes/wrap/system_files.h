/* The system files that a wrapped command sees in place of the host's, so that its clients trust
 * the gate and ask the gate's resolver. */
#pragma once

#include "supervisor/supervisor.h"

/* Adds the files and their covers to keyweir-wrap's plan. */
MUST_USE struct result wrap_system_files_plan(struct supervisor *supervisor, struct buffer *plan,
                                              struct error *err);

/* `allow --save` for a run that has ended. A note in the state folder names its Sandboxfile. */
#pragma once

#include "supervisor/spec.h"

/* Replaces the note of an earlier run with this ID. Returns whether rules can be saved with it. */
bool ended_run_leave_note(const struct spec *spec);

/* `config` is --config, or NULL for that of the run. */
MUST_USE struct result ended_run_save_rules(const char *id, const char *const *rules,
                                            const char *config, struct error *err);

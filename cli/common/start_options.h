/* The options of every command that starts a sandbox. */
#pragma once

#include "base/options.h"
#include "supervisor/entry/entry.h"

/* Options that only some commands have. launch_set_engine() takes the text of --engine. */
struct option_spec start_option_detach(struct launch *launch);
struct option_spec start_option_engine(const char **engine);

/* Fills `launch`, which then borrows from `arguments`. `own` has the command's further options.
 * Set `launch->mode` first: it decides which of Docker's options there are. */
MUST_USE struct result start_options_parse(struct usage own, int argc, char **argv,
                                           struct launch *launch, struct arguments *arguments,
                                           struct error *err);

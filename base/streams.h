/* A process's standard streams, and pipes. */
#pragma once

#include "base/error.h"

/* Call it first in a program that hands descriptors to a sandbox. If a standard stream were closed,
 * the next descriptor to be opened would take its number, and be handed over in its place. It also
 * makes a broken pipe an error rather than a signal. */
void prepare_streams(void);

/* Neither end blocks. */
MUST_USE struct result pipe_open(int *reader, int *writer, struct error *err);

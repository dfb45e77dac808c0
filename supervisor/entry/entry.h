/* The ways in which a process becomes a supervisor. This folder is the top of supervisor/: it
 * joins the supervisor with its modes and its request handlers. */
#pragma once

#include "supervisor/launch.h"
#include "supervisor/modes/modes.h"

/* Runs one sandbox, from its start to its last record. Reports any error, and returns the exit
 * status. */
int launch_sandbox(const struct launch *launch);
/* The same for the CONTROL_LAUNCH request on standard input, which it answers. */
int launch_from_request(void);
/* The same for the steps of a setup; see supervisor/setup/order.h. */
int launch_from_order(void);

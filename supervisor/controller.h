/* The supervisor's side of a controller: a program that steers the sandbox for an API.
 * control/controller.h has the protocol. The start is a fixed sequence, which this module reads
 * by itself. After that the control server takes the connection; see requests/controller.c.
 *
 * Most runs have no controller. Each function takes NULL, and then does nothing. */
#pragma once

#include "control/server.h"
#include "supervisor/spec.h"

struct controller;

/* Starts the launch's controller, if it has one, and adds that program's configuration to `draft`.
 * The draft borrows from the controller. Free `controller` even after a failure. */
MUST_USE struct result controller_open(struct supervisor *supervisor, struct spec_draft *draft,
                                       struct controller **controller, struct error *err);
/* Tells the controller that the first rules hold, and waits until it lets the sandbox start. From
 * then on the run is aborted if the controller ends. */
MUST_USE struct result controller_await_start(struct controller *controller,
                                              struct control_server *server, struct error *err);
/* Closes the connection, and waits for the program to end. */
void controller_stop(struct controller *controller);
/* Also closes the controller's listeners, so call it only once no client can reach them. */
void controller_free(struct controller *controller);

/* The error that a CONTROL_ABORT reports. Always returns a failure. */
struct result controller_abort_error(const struct control_abort *abort, struct error *err);

/* What a running sandbox can be asked on its control socket. */
#pragma once

#include "control/server.h"

/* Gives the request to its row of the table. The context is the `struct supervisor`. */
control_handler supervisor_handle_request;

/* The HTTP API. The daemon keeps no record of sandboxes: each has a supervisor of its own, which
 * the daemon finds by its control socket. */
#pragma once

#include "api/daemon/common/settings.h"
#include "base/error.h"

/* Serves until SIGINT or SIGTERM. */
MUST_USE struct result daemon_run(const struct daemon_settings *settings, struct error *err);

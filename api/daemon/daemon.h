/* The HTTP API. The daemon keeps no record of sandboxes: each has a supervisor of its own, which
 * the daemon finds by its control socket. */
#pragma once

#include "base/error.h"

/* Any may be NULL. */
struct daemon_settings {
    const char *config;
    const char *socket;
    const char *listen;
    const char *certificate;
    const char *key;
};

/* Serves until SIGINT or SIGTERM. */
MUST_USE struct result daemon_run(const struct daemon_settings *settings, struct error *err);

/* The HTTP API. It keeps nothing: each sandbox is a netd of its own, found by its control socket.
 */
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

/* Until SIGTERM. */
MUST_USE struct result daemon_run(const struct daemon_settings *settings, struct error *err);

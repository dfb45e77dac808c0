/* OpenSandbox's egress API, as an attendant of a sidecar's netd. */
#pragma once

#include "supervisor/launch.h"

/* Does nothing unless `listen` or OpenSandbox's variables ask for the API. */
MUST_USE struct result opensandbox_attend(const char *listen, struct launch *launch,
                                          struct error *err);

/* Finds the sandbox that has a port of the host's. */
#pragma once

#include "supervisor/spec.h"

/* Adds which sandbox listens on `host`, and what to do about it. Adds nothing if none of this
 * user's does. Waits for each running sandbox's answer. */
void port_holder_describe(const struct spec *spec, struct endpoint host, struct buffer *out);

/* The control client as commands use it: on the user's own sandboxes, and with hints in errors. */
#pragma once

#include "control/client.h"

/* A whole call, whose events are dropped. `reply` may be NULL. */
MUST_USE struct result sandbox_ask(const char *id, const struct control_request *request,
                                   struct arena *arena, union control_reply *reply,
                                   struct error *err);
/* As control_call_open_blocking(). */
MUST_USE struct result sandbox_call_open(const char *id, const struct control_request *request,
                                         struct control_call **call, struct error *err);

/* Whether a sidecar that has finished starting gates this network namespace. */
bool sidecar_is_ready(void);

/* The control client as commands use it: on the user's own sandboxes, and with hints in errors. */
#pragma once

#include "control/client.h"

/* Whether a run has had exactly this ID, and its log is still kept. */
bool sandbox_has_log(const char *id);
/* If `*id` is no run's ID, but starts the generated ID of one running sandbox, it becomes that ID.
 * Fails if it starts several. The calls below do this by themselves. */
MUST_USE struct result sandbox_id_complete(const char **id, struct arena *arena, struct error *err);

/* A whole call, whose events are dropped. `reply` may be NULL. */
MUST_USE struct result sandbox_ask(const char *id, const struct control_request *request,
                                   struct arena *arena, union control_reply *reply,
                                   struct error *err);
/* As control_call_open_blocking(). */
MUST_USE struct result sandbox_call_open(const char *id, const struct control_request *request,
                                         struct control_call **call, struct error *err);

/* Whether a sidecar that has finished starting gates this network namespace. */
bool sidecar_is_ready(void);

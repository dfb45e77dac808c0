/* Keeps the secrets that come from vault entries supplied with values. */
#pragma once

#include "supervisor/supervisor.h"

/* Runs the loop until each has its first value. */
MUST_USE struct result minters_start(struct supervisor *supervisor, struct error *err);

/* However many requests wait, a source is asked once. */
MUST_USE struct result minters_handle_refresh(struct supervisor *supervisor,
                                              const struct message *message);
void minters_forget_waiters(struct supervisor *supervisor);

/* Revokes the tokens that can be revoked, running the loop for that, and frees all. Fails if a new
 * refresh token could not be kept. */
MUST_USE struct result minters_finish(struct supervisor *supervisor, struct error *err);

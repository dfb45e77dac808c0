/* Keeps the secrets that come from vault entries supplied with values. */
#pragma once

#include "supervisor/netd.h"

/* Runs the loop until each has its first value. */
MUST_USE struct result minters_start(struct netd *netd, struct error *err);

/* However many requests wait, a source is asked once. */
MUST_USE struct result minters_handle_refresh(struct netd *netd, const struct message *message);
void minters_forget_waiters(struct netd *netd);

/* Revokes the tokens that can be revoked, running the loop for that, and frees all. Fails if a new
 * refresh token could not be kept. */
MUST_USE struct result minters_finish(struct netd *netd, struct error *err);

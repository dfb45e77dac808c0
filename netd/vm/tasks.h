/* What the control socket may ask of a microVM. Another kind of sandbox refuses. */
#pragma once

#include "netd/control.h"

MUST_USE struct result tasks_exec(struct caller *caller, const json_t *request, struct error *err);
MUST_USE struct result tasks_copy(struct caller *caller, const json_t *request, struct error *err);

/* In seconds; 0 if there is none. */
uint32_t idle_timeout_of(const struct netd *netd);

/* Serves the control socket. */
#pragma once

#include "netd/netd.h"

MUST_USE struct result control_open(struct netd *netd, struct error *err);

/* The sandbox is gone, which is the answer to `stop`. */
void control_close(struct netd *netd);

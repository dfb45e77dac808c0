/* What on the host a sandbox must not change, or not see, wherever it has the host's files. */
#pragma once

#include "netd/netd.h"

/* The lists lie in netd's arena. Their paths are as they were given, and may not exist. */
MUST_USE struct result covers_list(struct netd *netd, struct covers *covers, struct error *err);

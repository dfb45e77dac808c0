/* Network namespaces that another runner's sandbox is in. We reach one through a netlink socket,
 * and hold nothing of it after that is closed. */
#pragma once

#include "base/error.h"

/* Fails if it is our own, or has a way out. `name` is for errors. */
MUST_USE struct result foreign_open(const char *path, const char *name, int *routes,
                                    struct error *err);

/* Makes an empty one at a path that does not exist. */
MUST_USE struct result foreign_make(const char *path, int *routes, struct error *err);
void foreign_remove(const char *path);

/* The links and tokens that a service has handed to this sandbox. An exclusive secret lets these
 * pass as it does its own placeholder. Only digests are kept. */
#pragma once

#include "base/table.h"

/* A zeroed set is empty. */
struct issued {
    struct table newer;
    struct table older; /* dropped when `newer` is full again */
};

/* `scope` says where the value is accepted: a link's host, or a secret's name for all hosts of that
 * secret. */
MUST_USE struct result issued_add(struct issued *issued, struct span scope, struct span value);
bool issued_has(const struct issued *issued, struct span scope, struct span value);

void issued_free(struct issued *issued);

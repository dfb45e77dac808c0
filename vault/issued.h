/* The links and tokens that a service has handed to this sandbox, which an exclusive secret lets
 * pass like its own placeholder. Only digests are kept. */
#pragma once

#include "base/table.h"

/* Starts as zeros. */
struct issued {
    struct table newer;
    struct table older; /* dropped when `newer` is full again */
};

/* `scope` is where it counts: a link's host, or a secret's name for all of its hosts. */
MUST_USE struct result issued_add(struct issued *issued, struct span scope, struct span value);
bool issued_has(const struct issued *issued, struct span scope, struct span value);

void issued_free(struct issued *issued);

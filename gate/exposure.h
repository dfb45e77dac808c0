/* Searches what a sandbox sends over raw TCP and UDP for real secret values. The rules are the same
 * as those for HTTP requests in tls-mitm/filters/exposure.c. */
#pragma once

#include "tls-mitm/transport/connection.h"

/* The state of one connection's search. It starts zeroed. */
struct raw_exposure {
    struct buffer history;
    bool has_finding;
};

/* Returns false after denying the connection, which also frees `exposure`. */
bool raw_exposure_lets_pass(struct raw_exposure *exposure, struct connection *connection,
                            struct span bytes);
void raw_exposure_free(struct raw_exposure *exposure);

/* Looks for real values in what a sandbox sends over raw TCP and UDP, under the same rules as
 * tls-mitm/filters/exposure.c has for requests. */
#pragma once

#include "tls-mitm/transport/connection.h"

/* Starts as zeros. */
struct raw_exposure {
    struct buffer history;
    bool has_finding;
};

/* False if it has ended the connection, and so freed `exposure`. */
bool raw_exposure_lets_pass(struct raw_exposure *exposure, struct connection *connection,
                            struct span bytes);
void raw_exposure_free(struct raw_exposure *exposure);

/* `audit serve`: serves the timeline's page, which is rebuilt for each request. */
#pragma once

#include "audit/page/page.h"

/* Prints its address, with a token, and serves until SIGINT or SIGTERM. `listen` may be NULL. */
MUST_USE struct result timeline_serve(const char *listen, const struct log_query *query,
                                      const struct trusted_keys *keys, struct error *err);

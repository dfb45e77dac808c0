/* A keyweir-ship for each sink. It reads the log's file, so a sink can hold up nothing. */
#pragma once

#include <sys/types.h>

#include "policy/host_config.h"

/* A zeroed one has none. */
struct shipping {
    const struct audit_config *config;
    pid_t *shippers;
    int run; /* they go on until it is closed */
};

MUST_USE struct result shipping_start(struct shipping *shipping, const struct host_config *config,
                                      int roots, const char *const *logs, bool follows,
                                      struct error *err);
/* Waits that long, or with -1 until they end. False, after a notice, if a sink lacks anything. */
bool shipping_finish(struct shipping *shipping, int patience_ms);

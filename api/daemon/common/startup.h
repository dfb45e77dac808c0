/* Sandboxes that are starting. A start continues if its HTTP client leaves, and counts against the
 * tenant's limits until it ends. */
#pragma once

#include "api/daemon/common/request.h"

/* Fails if the request's ID is in use, or if the tenant may start no more sandboxes now. */
MUST_USE struct result startup_check_limits(struct daemon_request *request,
                                            const struct tenant *tenant, struct error *err);

struct startup_setup {
    struct control_launch launch;
    struct span sandboxfile;   /* is written to `launch.file` */
    const char *const *values; /* the tenant's own secrets, each as NAME=VALUE */
    /* Called unless the HTTP client has left. A failed start becomes the answer instead. */
    void (*on_started)(struct daemon_request *request);
};

MUST_USE struct result startup_begin(struct daemon_request *request,
                                     const struct startup_setup *setup, struct error *err);

/* Stops waiting for all starts. Their supervisors go on. */
void startups_free(struct daemon *daemon);

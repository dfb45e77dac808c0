/* One route of the daemon: a row of api/daemon/routes/routes.def. */
#pragma once

#include "api/route.h"

enum {
    ROUTE_PARAMETERS_MAX = 4
};

enum route_trait {
    ROUTE_NEEDS_NO_TOKEN = 1 << 0,
    ROUTE_TAKES_JSON = 1 << 1,    /* the handler finds it in `request->body` */
    ROUTE_TAKES_FILE = 1 << 2,    /* the handler finds it in `request->exchange->spool` */
    ROUTE_RUNS_IN_GUEST = 1 << 3, /* counts against the tenant's commands and copies */
};

struct daemon_request;

/* After a success the handler has answered, or will. A failure becomes the answer. */
typedef struct result route_handler(struct daemon_request *request, struct error *err);

struct route_parameter {
    const char *name;
    bool may_repeat;
};

struct daemon_route {
    const char *method;
    const char *pattern; /* a `*` is one segment, and the first is a sandbox's ID */
    route_handler *handle;
    unsigned traits;
    struct route_parameter parameters[ROUTE_PARAMETERS_MAX]; /* all that its query may have */
};

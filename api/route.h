/* HTTP statuses, and the matching of a request against an API's routes. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum http_status {
    HTTP_OK = 200,
    HTTP_CREATED = 201,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_CONFLICT = 409,
    HTTP_PRECONDITION_FAILED = 412,
    HTTP_TOO_LARGE = 413,
    HTTP_UPGRADE_REQUIRED = 426,
    HTTP_TOO_MANY = 429,
    HTTP_HEAD_TOO_LARGE = 431,
    HTTP_FAILED = 500,
    HTTP_UNAVAILABLE = 503,
    HTTP_TIMED_OUT = 504,
};

struct route {
    const char *method;
    const char *pattern; /* a `*` is one segment */
};

struct routing {
    const char *segments[2]; /* the decoded segment for each `*` */
    const char *allowed;     /* for an Allow header; NULL if the path is unknown */
};

/* Call it for each row of a table until it returns true, which means that `route` serves the
 * request. Initialise `routing` with zeros. */
bool routing_try(struct routing *routing, const struct route *route, const char *method,
                 const char *path, struct arena *arena);

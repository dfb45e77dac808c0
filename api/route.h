/* Finds what serves a request, in a table that ends in zeros. */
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

/* The daemon's. */
struct request;

struct route {
    const char *method;
    const char *pattern; /* a `*` is one segment */
    struct result (*serve)(struct request *request, struct error *err);
    unsigned traits; /* the API's own */
    /* The keys that its query may have, separated by spaces. One that may repeat ends in a `*`. */
    const char *parameters;
};

struct routing {
    const struct route *route; /* or NULL */
    const char *words[2];      /* the segments for each `*`, decoded */
    const char *allowed;       /* for an Allow header; NULL if the path is unknown */
};

struct routing route_find(const struct route *routes, const char *method, const char *path,
                          struct arena *arena);
/* One step of route_find(), for an API whose table has rows of its own. `routing` starts as zeros.
 * Returns whether `route` serves the request. */
bool routing_try(struct routing *routing, const struct route *route, const char *method,
                 const char *path, struct arena *arena);

/* The API's requests, and the handler of each route. A new route needs a handler, and a row in the
 * table in routes.c. */
#pragma once

#include "api/opensandbox/egress.h"
#include "api/opensandbox/relay.h"
#include "api/route.h"
#include "base/address.h"
#include "base/buffer.h"

struct egress_request {
    struct egress *egress;
    struct arena arena;
    enum relay_stage stage;
    const char *method;
    const char *path;
    const char *token;
    const char *forwarded_proto;
    struct address peer;
    struct span body;
    struct routing routing;

    /* For the handler to set. */
    enum http_status status; /* if it is left at 0, it follows from the handler's result */
    json_t *answer;
};

/* Admits and serves the request, and adds the answer in the form that relay.h gives. */
void egress_serve(struct egress_request *request, struct buffer *answer);
void egress_request_free(struct egress_request *request);

typedef struct result egress_handler(struct egress_request *request, struct error *err);

/* policy_routes.c */
egress_handler policy_get, policy_put, policy_patch, policy_delete;
/* vault_routes.c */
egress_handler vault_create, vault_get, vault_patch, vault_delete, vault_list, vault_get_entry;

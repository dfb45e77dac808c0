/* Where one secret may go, and where its placeholder is looked for. Part of a policy. */
#pragma once

#include "policy/rule.h"

enum {
    BINDINGS_MAX = 256
};

/* The other parts of an AWS credential. Each is a secret of its own, whose placeholder is never
 * swapped in a request. */
#define AWS_KEY_ID "AWS_ACCESS_KEY_ID"
#define AWS_SESSION_TOKEN "AWS_SESSION_TOKEN"

enum misuse_action {
    MISUSE_BLOCK,
    MISUSE_LOG,
    MISUSE_REVOKE,
    MISUSE_KILL,
};

/* Routes on which a service hands out credentials of its own. See conf/catalogue.yaml. */
struct issuer {
    const char **hosts;
    const char **methods;
    const char **paths;
    const char **links; /* in these two, each is header:NAME or json:/PATH */
    const char **tokens;
    struct issuer *next;
};

struct binding {
    const char *name;
    struct rules hosts;
    const char **methods; /* none: all */
    const char **paths;   /* none: all */
    const char **headers; /* in these three, "*" is every one */
    const char **query_keys;
    const char **form_keys;
    bool in_path;
    bool in_body;            /* in a body that is not a form */
    bool encodes_path_fully; /* a value in the path is percent-encoded as in a query */
    bool ignores_misuse;     /* outside the binding, the placeholder is ordinary text */
    /* Each is HOST/PATH, outside the binding, where the placeholder is ordinary text too. */
    const char **stray_routes;
    /* Names of other bindings. One of them takes a request from this binding if it lists the host
     * by name, where this binding has only a wildcard. */
    const char **yields_to;
    bool is_from_overlay;      /* see policy/compat/overlay.h; the gate is not told */
    const char *inject_header; /* or NULL */
    const char *inject_value;  /* has one "{}" */
    const char **aws_services; /* with these, requests are signed again rather than swapped */
    const char **aws_regions;
    bool exclusive;
    /* What the catalogue knows about an exclusive secret's service. */
    const char **accepted_places; /* where else the service takes a credential, as KIND:NAME */
    const char **plain_keys;      /* usual names of credentials that mean something else there */
    struct issuer *issuers;
    uint32_t longest_user_name; /* all of the service's keys are longer; or 0 */
    enum misuse_action on_misuse;
    struct span
        login; /* only of a login's TOKEN_ID: its description, as policy/login.h encodes it */
    struct binding *next;
};

/* The first of the list. */
const struct binding *policy_bindings(const struct policy *policy);
/* NULL if the sandbox has no such secret. */
const struct binding *policy_binding(const struct policy *policy, const char *secret_name);

/* Compares only the host and the port. The caller must check that the connection is TLS. */
bool binding_covers(const struct binding *binding, const struct destination *destination);
/* Compares only the host. */
bool binding_covers_host(const struct binding *binding, const struct destination *destination);
/* Compares only the method and the path. */
bool binding_covers_request(const struct binding *binding, struct span method, struct span target);
/* The request is a GET of one of the binding's `stray_routes`. */
bool binding_expects_stray(const struct binding *binding, const struct destination *destination,
                           struct span method, struct span target);
/* The binding covers the destination and the request, and does not yield it to another. */
bool binding_applies(const struct policy *policy, const struct binding *binding,
                     const struct destination *destination, struct span method, struct span target);

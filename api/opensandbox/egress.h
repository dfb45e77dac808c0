/* The state behind OpenSandbox's API, and the parts that work on it. For this folder alone. */
#pragma once

#include <openssl/sha.h>

#include "api/fields.h"
#include "api/route.h"
#include "supervisor/supervisor.h"

/* Under this key the identity keeps the live policy. */
#define KEPT_POLICY "opensandbox"

struct front {
    int listener;
    pid_t pid;
    struct bufferevent *relay;
    struct event *restart;
    struct buffer answer; /* that waits for the gate */
    struct gate_ack ack;
};

/* The vault is NULL, or {"revision", "credentials": {NAME: {"value", "revision"}}, "bindings":
 * {NAME: what binding_read() gives}}. */
struct egress_state {
    json_t *policy;
    json_t *vault;
    json_t *standing; /* the rules of the `.always` files */
};

struct egress {
    struct supervisor *supervisor;
    struct arena arena;
    const char *listen;
    uint8_t token[SHA256_DIGEST_LENGTH];
    const char *first_rules;
    const char *policy_file;
    uint64_t rules_max;
    bool is_trusted; /* the workload is given our CA */
    bool requires_tls;
    const char *trusted_proxies;

    struct egress_state state;
    bool is_strict; /* a policy that denies a binding's host is being refused */
    struct event *rereading;
    struct gate_ack reread;
    struct front front;
};

struct request {
    struct egress *egress;
    struct arena arena;
    bool is_trial;
    const char *method;
    const char *path;
    const char *token;
    const char *forwarded_proto;
    struct address peer;
    struct span body;
    struct routing routing;

    enum http_status status; /* left at 0, it follows from the result */
    json_t *answer;
    bool has_changed; /* the gate must be told before the caller is */
};

/* front.c */
MUST_USE struct result front_start(struct egress *egress, struct error *err);
void front_stop(struct egress *egress);

/* routes.c: adds the answer, as relay.h has it. */
void egress_serve(struct request *request, struct buffer *answer);

/* enforce.c */
MUST_USE struct result egress_amend(struct policy *policy, void *egress, struct error *err);
/* Borrows the parts of `next`. After a failure nothing has changed. The gate is still to be told
 * the policy. */
MUST_USE struct result egress_switch(struct egress *egress, struct egress_state next,
                                     struct error *err);
MUST_USE struct result egress_save(struct egress *egress, const json_t *policy, struct error *err);
void egress_state_free(struct egress_state *state);

/* binding.c: gives {"match", "auth", "uses"}. The first two are as they are shown. Each use has a
 * "credential", with a "header" and its "format", or with a "placeholder" and where it goes "in".
 */
MUST_USE struct result binding_read(const json_t *given, json_t **binding, struct error *err);
bool bindings_overlap(const json_t *one, const json_t *other);
/* A wildcard of `wide` covers a host that `narrow` lists by name. */
bool binding_has_wildcard_over(const json_t *wide, const json_t *narrow);

/* policy_routes.c and vault_routes.c */
typedef struct result route_server(struct request *request, struct error *err);
route_server policy_get, policy_put, policy_patch, policy_delete;
route_server vault_create, vault_get, vault_patch, vault_delete, vault_list, vault_get_entry;

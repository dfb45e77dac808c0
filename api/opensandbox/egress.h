/* The state behind OpenSandbox's API, and the one way to change it. */
#pragma once

#include "api/fields.h"
#include "api/opensandbox/settings.h"
#include "base/redaction.h"
#include "control/client.h"

struct egress_state {
    json_t *policy; /* as opensandbox_read_policy() gives it */
    /* NULL, or {"revision", "credentials": {NAME: {"value", "revision"}}, "bindings": {NAME: what
     * vault_binding_read() gives}}. */
    json_t *vault;
    json_t *always_rules; /* from the files deny.always and allow.always */
};

struct egress {
    struct egress_settings settings;
    bool workload_has_ca; /* else no credential could be swapped in */
    struct control_call *supervisor;
    struct egress_state state;
};

/* Blocks until the supervisor has answered. `reply` may be NULL, and borrows from `arena`. */
MUST_USE struct result egress_ask(const struct egress *egress,
                                  const struct control_request *request, struct arena *arena,
                                  union control_reply *reply, struct error *err);

/* Puts `next` in force, and returns once the gate has it. Takes its own references to the parts of
 * `next`. After a failure nothing has changed. */
MUST_USE struct result egress_switch(struct egress *egress, struct egress_state next,
                                     struct error *err);
/* Fails while the sandbox's gate is not serving. */
MUST_USE struct result egress_check_health(const struct egress *egress, struct error *err);

/* Masks the vault's values in errors and notices. The context is the `struct egress`. */
redactor egress_mask_values;

void egress_state_free(struct egress_state *state);

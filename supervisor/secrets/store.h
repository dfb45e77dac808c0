/* The secret store holds one run's real values and decides when each stops working. Nothing else in
 * the supervisor changes a lease. The store reports each change through its hooks, and its owner
 * records the change and passes it to the gate. */
#pragma once

#include <event2/event.h>

#include "policy/binding.h"
#include "policy/sandbox.h"
#include "vault/placeholder_store.h"

struct control_overlay;
struct secret_store;
/* The owner's way to wait until the gate has a change. The store only hands it back. */
struct gate_ack;

/* Each hook gets the `context` of the setup. */
struct secret_store_hooks {
    /* `how` is the reason for the audit record. `ack` may be NULL. */
    void (*changed)(void *context, const struct lease *lease, struct reason how,
                    struct gate_ack *ack);
    /* Answers a call of secret_store_refresh(). `failure` is empty if the secret can be used. */
    void (*refreshed)(void *context, uint32_t request, const char *failure);
    /* secret_store_lent() has changed, so the policy must be built again. */
    struct result (*rebind)(void *context, struct error *err);
    /* A secret with `on_misuse: kill` was misused. */
    void (*must_kill)(void *context, const struct error *why);
};

/* Everything here outlives the store. */
struct secret_store_setup {
    const struct sandbox *sandbox; /* as it is at the start */
    const struct host_config *config;
    bool is_for_tenant;
    const struct secret_store_hooks *hooks;
    void *context;
};

/* The start and the end of a run. */

/* Reads the values that come from variables and files. From here on, this process's records and
 * messages are masked. Free `store` even after a failure. */
MUST_USE struct result secret_store_open(const struct secret_store_setup *setup,
                                         struct secret_store **store, struct error *err);
/* Gets the first value of each secret that comes from a vault entry, and runs `loop` until then.
 * `roots` is a file of the certificates that token services are checked against. */
MUST_USE struct result secret_store_mint_all(struct secret_store *store, struct event_base *loop,
                                             int roots, struct error *err);
void secret_store_start_ttls(struct secret_store *store);
/* Overwrites the variables of this process that secrets were read from. */
void secret_store_wipe_variables(const struct secret_store *store);
/* Revokes the tokens that their services can revoke, and runs the loop until then. Fails if a new
 * refresh token could not be saved. Call it before the loop is freed; a second call does nothing.
 */
MUST_USE struct result secret_store_finish(struct secret_store *store, struct error *err);
void secret_store_free(struct secret_store *store);

/* What lasts from one run to the next. */

/* Replaces each random placeholder with one that follows from the seed and the secret's name. */
MUST_USE struct result secret_store_derive_placeholders(struct secret_store *store,
                                                        const char *seed, struct error *err);
/* Takes over the stored placeholders, revocations and deadlines, before the gate starts. A
 * placeholder that the Sandboxfile fixes stays. */
MUST_USE struct result secret_store_restore(struct secret_store *store,
                                            const struct placeholder_store *stored,
                                            struct error *err);
/* Brings `stored` up to date with the secrets that the Sandboxfile declares. */
void secret_store_save(const struct secret_store *store, struct placeholder_store *stored,
                       struct arena *arena);

/* Reading. */

const struct leases *secret_store_leases(const struct secret_store *store);
/* Keys in this process's environment that the sandbox does not declare. The sandbox may find them
 * in a file, so they are masked too. The gate is not told of them. */
const struct leases *secret_store_undeclared_keys(const struct secret_store *store);
/* How the current policy declares the secret, or NULL. Valid until the policy changes. */
const struct secret_spec *secret_store_spec(const struct secret_store *store, const char *name);
/* The variables or files that secrets are read from, with those of every vault entry. */
const char *const *secret_store_places(const struct secret_store *store, enum secret_source source);
/* Each NAME[@HOST] that only `exec --secret` has asked for. */
const char *const *secret_store_lent(const struct secret_store *store);
/* The policy declares the secret, and the secret has had a value. */
bool secret_store_has(const struct secret_store *store, const char *name);

enum secret_standing {
    STANDING_UNDECLARED,  /* or only commands that have ended had it */
    STANDING_LACKS_VALUE, /* it is optional, and was not set at the start */
    STANDING_HAS_VALUE,
    STANDING_ON_LOAN, /* only running commands have it */
};

enum secret_standing secret_store_standing(const struct secret_store *store, const char *name);
/* The names of the secrets that got their first value from secret_store_add(). */
const char *const *secret_store_added(const struct secret_store *store);

/* Changes. Each calls the hook `changed` if it changes a lease. */

/* The policy was replaced by this sandbox's. The store borrows `sandbox` until the next call. */
void secret_store_follow(struct secret_store *store, const struct sandbox *sandbox);

/* `keyweir secret add`, once the policy declares the secret for the whole sandbox. */
MUST_USE struct result secret_store_add(struct secret_store *store, const char *name,
                                        struct span value, struct error *err);

/* `keyweir secret set`, `revoke` and `renew`, for a name that secret_store_has(). */
MUST_USE struct result secret_store_set(struct secret_store *store, const char *name,
                                        struct span value, struct gate_ack *ack, struct error *err);
void secret_store_revoke(struct secret_store *store, const char *name, struct gate_ack *ack);
MUST_USE struct result secret_store_renew(struct secret_store *store, const char *name,
                                          struct gate_ack *ack, struct error *err);

/* Adds or replaces the values of a controller's overlay. After a failure, each secret that had a
 * value still has that value. */
MUST_USE struct result secret_store_put_overlay(struct secret_store *store,
                                                const struct control_overlay *overlay,
                                                struct error *err);

/* One of a login's tokens. */
struct token_lease {
    const char *name;
    const char *marker;      /* the lease's placeholder */
    const char *value;       /* NULL keeps the one that it has */
    const char *placeholder; /* as the sandbox has it, or NULL */
    bool is_usable;
};

/* Calls no hook: the login records the change, and passes the lease to the gate. */
MUST_USE struct result secret_store_put_token(struct secret_store *store,
                                              const struct token_lease *token,
                                              const struct lease **lease, struct error *err);

/* The sandbox used the secret outside its binding. Revokes it, and perhaps has the sandbox killed.
 */
void secret_store_misused(struct secret_store *store, const char *name, enum misuse_action action);

/* The gate needs a fresh value. However many requests wait, a source is asked once. Fails if the
 * secret has no vault entry, or if too many requests wait. */
MUST_USE struct result secret_store_refresh(struct secret_store *store, const char *name,
                                            uint32_t request);
/* The gate has ended, so its requests get no answer. */
void secret_store_cancel_refreshes(struct secret_store *store);

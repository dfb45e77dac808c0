/* The inside of the secret store, for this folder alone. */
#pragma once

#include "supervisor/secrets/fetch.h"
#include "supervisor/secrets/store.h"

struct secret_store {
    struct secret_store_setup setup;
    const struct sandbox *current; /* has the current policy */
    struct arena arena;
    struct leases leases;
    struct leases undeclared_keys;
    const char **lent;
    const char **added;
    const char **places[SECRET_FROM_VAULT + 1];
    struct fetch_client fetch_client;
    LIST_HEAD(, minter) minters;
};

/* store.c */
void store_report(struct secret_store *store, const struct lease *lease, struct reason how);
/* The entry of `lent` for that name, or NULL. */
const char **store_find_lent(const struct secret_store *store, const char *name);

/* redaction.c */
MUST_USE struct result store_start_redaction(struct secret_store *store, struct error *err);

/* A real credential, and the placeholder that a sandbox holds in its stead. */
#pragma once

#include "ipc/message.h"

struct secret;

struct lease {
    char *name;
    char *placeholder;
    struct secret *secret;
};

/* A zeroed list is empty. */
struct leases {
    struct lease *items;
    size_t count;
};

/* Copies all three. */
MUST_USE struct result leases_add(struct leases *leases, const char *name, const char *placeholder,
                                  struct span value, struct error *err);

/* The message that hands a lease to the gate. It borrows from the lease. */
struct message lease_message(const struct lease *lease);

/* Does `text` hold one of the real values? Returns that lease, or NULL. */
const struct lease *leases_find_value(const struct leases *leases, struct span text);

void leases_free(struct leases *leases);

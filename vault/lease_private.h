/* What the files that implement lease.h share. */
#pragma once

#include "vault/lease.h"
#include "vault/secret.h"

#define LOAN_RUNNING '+'
#define LOAN_ENDED '-'

/* One entry of a lease's `loans`. It borrows from that buffer. */
struct loan_entry {
    char *mark; /* NULL for no entry */
    struct span placeholder;
    struct span value_hash; /* empty if the loan follows the lease's current value */
};

/* Takes the next entry from a lease's `loans`. */
struct loan_entry loan_next(struct span *rest);
void loan_add_hash(struct buffer *out, struct span value);
/* Whether a running loan is tied to this value. */
bool lease_lends_value(const struct lease *lease, struct span value);

/* As leases_put(), with the list that forms_add_all() made of the value. */
MUST_USE struct result leases_put_forms(struct leases *leases, const char *name,
                                        const char *placeholder, struct span forms,
                                        struct lease **lease, struct error *err);
/* Puts `secret` first in one of the lease's two lists, and frees the last of its `size` entries. */
void lease_push_forms(struct lease *lease, struct secret **list, size_t size,
                      struct secret *secret);
struct form first_form(const struct secret *secret);

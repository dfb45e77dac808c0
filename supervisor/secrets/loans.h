/* `exec --secret`: the store lends a secret to one command, under a placeholder of its own. The
 * gate knows of a loan's start or end only once it has acknowledged a later message. */
#pragma once

#include "supervisor/secrets/store.h"

struct loan {
    const char *name; /* of the secret; NULL if nothing was lent */
    const char *placeholder;
    /* The caller's value, borrowed. It is concealed even where the sandbox's own value is used. */
    struct span offered;
};

/* `wanted` is NAME[@HOST]. `value` is for a secret that the sandbox was not started with, and may
 * be empty. The loan's texts lie in `arena`. */
MUST_USE struct result loan_begin(struct secret_store *store, const char *wanted, struct span value,
                                  struct arena *arena, struct loan *loan, struct error *err);
/* As leases_conceal(), but a value that is lent or offered here gets its loan's placeholder. */
void loans_conceal(const struct secret_store *store, const struct loan *loans, size_t count,
                   struct span text, struct buffer *out);
/* Does nothing if the loan has ended already, or never began. */
void loan_end(struct secret_store *store, struct loan *loan);

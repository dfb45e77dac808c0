/* Tells in one pass whether a text may hold a placeholder, however many leases there are.
 * A placeholder's sign is its last eight bytes. */
#pragma once

#include "vault/lease.h"

/* Zeroed, it is made on first use. Free it when a lease or a loan is added. */
struct signs {
    struct sign *slots;
    unsigned bits;
    bool are_too_short; /* some placeholder has no sign, so any text may hold it */
};

/* False only if `text` holds no placeholder but those of the leases in `expected`. */
bool signs_show_other(struct signs *signs, const struct leases *leases, struct span text,
                      const struct lease *const *expected, size_t count);

void signs_free(struct signs *signs);

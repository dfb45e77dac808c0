/* Tells in one pass whether a text may hold a placeholder, however many leases there are.
 * Each placeholder is indexed by its last eight bytes, its suffix. */
#pragma once

#include "vault/lease.h"

/* A zeroed index is built on first use. Free it whenever a lease or a loan is added. */
struct placeholder_index {
    struct placeholder_slot *slots;
    unsigned slot_bits;
    bool has_short_placeholder; /* one is too short to be indexed, so any text may hold it */
};

/* False only if every placeholder in `text` belongs to one of the leases in `expected`. */
bool placeholder_index_finds_other(struct placeholder_index *index, const struct leases *leases,
                                   struct span text, const struct lease *const *expected,
                                   size_t expected_count);

void placeholder_index_free(struct placeholder_index *index);

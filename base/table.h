/* A map from bytes to pointers. It is a balanced tree, so chosen keys cannot slow it down.
 * A zeroed table is empty. Keys are copied; values are not owned. */
#pragma once

#include "base/result.h"
#include "base/span.h"

struct table {
    void *root;
    size_t count;
};

/* NULL if absent. */
void *table_get(const struct table *table, struct span key);
/* Adds or replaces. */
MUST_USE struct result table_put(struct table *table, struct span key, void *value);
/* Returns the value that was there, or NULL. */
void *table_remove(struct table *table, struct span key);
/* In the order of the keys. `visit` must not change the table. */
void table_each(const struct table *table, void (*visit)(void *value, void *context),
                void *context);
/* `release` may be NULL. */
void table_clear(struct table *table, void (*release)(void *value));

/* For a table that only borrows its values. */
static inline void table_forget(struct table *table)
{
    table_clear(table, NULL);
}

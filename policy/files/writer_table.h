/* The stored entries behind writers.h. */
#pragma once

#include "base/paths.h"

/* One place that one sandbox could write. */
struct writer_entry {
    uint64_t id;        /* of the sandbox while it runs; then 0 */
    const char *folder; /* NULL for all that the user can write */
    const char **own;   /* the paths that were kept from it */
    /* If a mount kept them, the file that it lay on: one that takes its place is open for a
     * moment. */
    const char *covered_file;
    uint64_t start;
    uint64_t end;
    struct writer_entry *next;
};

/* Others wait for as long as it is open. Start with a `lock` of -1. */
struct writer_table {
    struct arena arena;
    struct path folder;
    int lock;
    struct writer_entry *entries; /* the latest first */
    bool has_changed;
};

/* Without `may_create`, a table that does not exist is left so, with a `lock` of -1. */
MUST_USE struct result writer_table_lock(struct writer_table *table, bool may_create,
                                         struct error *err);
MUST_USE struct result writer_table_read(struct writer_table *table, struct error *err);
/* Borrows the entry's texts. A failure marks the arena. */
void writer_table_add(struct writer_table *table, struct writer_entry entry);
/* Does nothing unless the table has changed. */
MUST_USE struct result writer_table_save(struct writer_table *table, struct error *err);
void writer_table_close(struct writer_table *table);

/* The sandbox `id` counts as running for as long as `lock` is open. */
MUST_USE struct result writer_table_hold(const struct writer_table *table, uint64_t id, int *lock,
                                         struct error *err);
bool writer_table_is_held(const struct writer_table *table, uint64_t id);

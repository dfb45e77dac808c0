/* A journal of origins, read into a tree of names, so that a folder's move is one step however much
 * lies in it. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "vm-launcher/shadows/format.h"

/* A zeroed one is empty. */
struct journal {
    struct buffer bytes;
    struct arena arena;
    struct table names; /* by the address of the folder above, and the name */
};

/* Reads `bytes`, up to the first record that is not whole. Fails only without memory. */
MUST_USE struct result journal_parse(struct journal *journal);
/* The last origin of what is now at "N/PATH", or NULL. */
const struct shadow_origin *journal_find(const struct journal *journal, const char *path);
void journal_free(struct journal *journal);

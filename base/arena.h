/* Many small allocations with one lifetime. A zeroed arena is empty. */
#pragma once

#include "base/span.h"

struct arena {
    struct arena_block *blocks;
    bool failed; /* some allocation has failed */
};

/* Zeroed and aligned for any type, or NULL. */
void *arena_alloc(struct arena *arena, size_t size);

/* A copy that ends in a NUL, or NULL. */
char *arena_string(struct arena *arena, struct span text);

/* `start` followed by `more`; empty on failure. Cheap when `start` is the latest result. */
struct span arena_join(struct arena *arena, struct span start, struct span more);

static inline struct span arena_copy(struct arena *arena, struct span bytes)
{
    return arena_join(arena, SPAN(""), bytes);
}

/* Wipes and frees it all, and leaves an empty arena. */
void arena_free(struct arena *arena);

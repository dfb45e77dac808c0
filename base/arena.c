/* An arena is a chain of blocks, and allocates from the end of the newest. */
#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>

enum {
    BLOCK_SIZE = 4000,
    ALIGNMENT = alignof(max_align_t)
};

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t capacity;
    alignas(ALIGNMENT) char bytes[];
};

/* Takes `size` bytes. A new block gets `spare` more, for what may be joined to them. */
static char *take(struct arena *arena, size_t size, size_t alignment, size_t spare)
{
    struct arena_block *block = arena->blocks;
    size_t start = block ? (block->used + alignment - 1) & ~(alignment - 1) : 0;

    if (!block || start > block->capacity || size > block->capacity - start) {
        size_t capacity = size + spare > BLOCK_SIZE ? size + spare : BLOCK_SIZE;

        block = size < SIZE_MAX / 4 ? malloc(sizeof *block + capacity) : NULL;
        if (!block) {
            arena->failed = true;
            return NULL;
        }
        *block = (struct arena_block){.next = arena->blocks, .capacity = capacity};
        arena->blocks = block;
        start = 0;
    }
    block->used = start + size;
    return block->bytes + start;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    char *memory = take(arena, size, ALIGNMENT, 0);

    return memory ? memset(memory, 0, size) : NULL;
}

char *arena_string(struct arena *arena, struct span text)
{
    char *string = take(arena, text.len + 1, 1, 0);

    if (!string)
        return NULL;
    if (text.len)
        memcpy(string, text.data, text.len);
    string[text.len] = '\0';
    return string;
}

struct span arena_join(struct arena *arena, struct span start, struct span more)
{
    struct arena_block *block = arena->blocks;
    size_t len = start.len + more.len;

    if (more.len == 0)
        return start.len ? start : SPAN("");
    if (block && start.len && start.data + start.len == block->bytes + block->used &&
        more.len <= block->capacity - block->used) {
        memcpy(block->bytes + block->used, more.data, more.len);
        block->used += more.len;
        return span_bytes(start.data, len);
    }

    char *joined = take(arena, len, 1, start.len);

    if (!joined)
        return SPAN("");
    if (start.len)
        memcpy(joined, start.data, start.len);
    memcpy(joined + start.len, more.data, more.len);
    return span_bytes(joined, len);
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        explicit_bzero(block->bytes, block->used);
        free(block);
    }
    *arena = (struct arena){0};
}

/* The guest's memory: from 0 up to a hole for devices, and the rest from 4 GiB. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MEMORY_HOLE_START 0xc0000000ULL
#define MEMORY_HOLE_END 0x100000000ULL

struct guest_memory {
    char *bytes;
    uint64_t size;
    int fd; /* the memfd behind it, if another process needs that; else -1 */
};

static inline uint64_t memory_low_size(const struct guest_memory *memory)
{
    return memory->size < MEMORY_HOLE_START ? memory->size : MEMORY_HOLE_START;
}

/* Translates a guest's address, and must be used for all of them. Returns NULL unless all `len`
 * bytes lie in the guest's memory. */
static inline void *memory_at(const struct guest_memory *memory, uint64_t address, uint64_t len)
{
    uint64_t low_size = memory_low_size(memory);
    uint64_t base = address < MEMORY_HOLE_END ? 0 : low_size;
    uint64_t size = address < MEMORY_HOLE_END ? low_size : memory->size - low_size;
    uint64_t offset = address < MEMORY_HOLE_END ? address : address - MEMORY_HOLE_END;

    return offset <= size && len <= size - offset ? memory->bytes + base + offset : NULL;
}

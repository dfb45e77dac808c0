/* A hash table of the placeholders' suffixes, with linear probing. */
#include "vault/placeholder_index.h"

enum {
    SUFFIX_SIZE = sizeof(uint64_t),
    SLOTS_PER_PLACEHOLDER = 8, /* so that most positions in a text hash to an empty slot */
};

/* 2^64 divided by the golden ratio, for Fibonacci hashing. */
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15

struct placeholder_slot {
    uint64_t suffix;
    const struct lease *lease; /* NULL in an empty slot */
};

static uint64_t word_at(const char *text)
{
    uint64_t word;

    memcpy(&word, text, sizeof word);
    return word;
}

static size_t first_slot(const struct placeholder_index *index, uint64_t suffix)
{
    return suffix * HASH_MULTIPLIER >> (64 - index->slot_bits);
}

static size_t next_slot(const struct placeholder_index *index, size_t slot)
{
    return (slot + 1) & (((size_t)1 << index->slot_bits) - 1);
}

static void count_placeholder(const struct lease *lease, struct span placeholder, void *count)
{
    (void)lease, (void)placeholder;
    ++*(size_t *)count;
}

static void add_placeholder(const struct lease *lease, struct span placeholder, void *context)
{
    struct placeholder_index *index = context;

    if (placeholder.len < SUFFIX_SIZE) {
        index->has_short_placeholder = true;
        return;
    }

    uint64_t suffix = word_at(placeholder.data + placeholder.len - SUFFIX_SIZE);
    size_t slot = first_slot(index, suffix);

    while (index->slots[slot].lease)
        slot = next_slot(index, slot);
    index->slots[slot] = (struct placeholder_slot){.suffix = suffix, .lease = lease};
}

static bool build(struct placeholder_index *index, const struct leases *leases)
{
    size_t count = 0;

    leases_each_placeholder(leases, count_placeholder, &count);
    for (index->slot_bits = 1; (size_t)1 << index->slot_bits < count * SLOTS_PER_PLACEHOLDER;)
        index->slot_bits++;
    index->slots = calloc((size_t)1 << index->slot_bits, sizeof *index->slots);
    if (index->slots)
        leases_each_placeholder(leases, add_placeholder, index);
    return index->slots;
}

static bool is_among(const struct lease *lease, const struct lease *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == lease)
            return true;
    return false;
}

bool placeholder_index_finds_other(struct placeholder_index *index, const struct leases *leases,
                                   struct span text, const struct lease *const *expected,
                                   size_t expected_count)
{
    if ((!index->slots && !build(index, leases)) || index->has_short_placeholder)
        return true;
    for (size_t at = 0; at + SUFFIX_SIZE <= text.len; at++) {
        uint64_t word = word_at(text.data + at);

        for (size_t slot = first_slot(index, word); index->slots[slot].lease;
             slot = next_slot(index, slot))
            if (index->slots[slot].suffix == word &&
                !is_among(index->slots[slot].lease, expected, expected_count))
                return true;
    }
    return false;
}

void placeholder_index_free(struct placeholder_index *index)
{
    free(index->slots);
    *index = (struct placeholder_index){0};
}

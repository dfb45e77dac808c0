#include "vault/signs.h"

enum {
    SIGN_SIZE = sizeof(uint64_t),
    SLOTS_FOR_EACH = 8, /* so that most bytes of a text lead to an empty one */
};

struct sign {
    uint64_t bytes;
    const struct lease *lease; /* NULL in an empty slot */
};

static uint64_t bytes_at(const char *text)
{
    uint64_t bytes;

    memcpy(&bytes, text, sizeof bytes);
    return bytes;
}

static size_t first_slot(const struct signs *signs, uint64_t bytes)
{
    return bytes * 0x9e3779b97f4a7c15 >> (64 - signs->bits);
}

static size_t next_slot(const struct signs *signs, size_t slot)
{
    return (slot + 1) & (((size_t)1 << signs->bits) - 1);
}

static void count_sign(const struct lease *lease, struct span placeholder, void *count)
{
    (void)lease, (void)placeholder;
    ++*(size_t *)count;
}

static void add_sign(const struct lease *lease, struct span placeholder, void *context)
{
    struct signs *signs = context;

    if (placeholder.len < SIGN_SIZE) {
        signs->are_too_short = true;
        return;
    }

    uint64_t bytes = bytes_at(placeholder.data + placeholder.len - SIGN_SIZE);
    size_t slot = first_slot(signs, bytes);

    while (signs->slots[slot].lease)
        slot = next_slot(signs, slot);
    signs->slots[slot] = (struct sign){bytes, lease};
}

static bool make(struct signs *signs, const struct leases *leases)
{
    size_t count = 0;

    leases_each_placeholder(leases, count_sign, &count);
    for (signs->bits = 1; (size_t)1 << signs->bits < count * SLOTS_FOR_EACH;)
        signs->bits++;
    signs->slots = calloc((size_t)1 << signs->bits, sizeof *signs->slots);
    if (signs->slots)
        leases_each_placeholder(leases, add_sign, signs);
    return signs->slots;
}

static bool is_among(const struct lease *lease, const struct lease *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == lease)
            return true;
    return false;
}

bool signs_show_other(struct signs *signs, const struct leases *leases, struct span text,
                      const struct lease *const *expected, size_t count)
{
    if ((!signs->slots && !make(signs, leases)) || signs->are_too_short)
        return true;
    for (size_t at = 0; at + SIGN_SIZE <= text.len; at++) {
        uint64_t bytes = bytes_at(text.data + at);

        for (size_t slot = first_slot(signs, bytes); signs->slots[slot].lease;
             slot = next_slot(signs, slot))
            if (signs->slots[slot].bytes == bytes &&
                !is_among(signs->slots[slot].lease, expected, count))
                return true;
    }
    return false;
}

void signs_free(struct signs *signs)
{
    free(signs->slots);
    *signs = (struct signs){0};
}

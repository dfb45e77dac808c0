#include "ipc/stand_ins.h"

#include "base/cursor.h"

/* The first name's offset, well clear of the link's subnet and its broadcast address. */
enum {
    FIRST_OFFSET = 16,
    GROWTH = 1024,
    LASTING_BITS_MAX = 12,
};

static struct address address_at(const struct stand_ins *stand_ins, enum family family,
                                 size_t index)
{
    return address_plus(prefix_first(stand_ins->ranges[family]), (uint32_t)(FIRST_OFFSET + index));
}

static uint32_t last_32_bits(struct address address)
{
    struct cursor bytes = cursor_over(span_bytes(address.bytes + IPV4_OFFSET, sizeof(uint32_t)));

    return cursor_u32(&bytes);
}

bool stand_ins_are_full(const struct stand_ins *stand_ins)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        if (!prefix_contains(stand_ins->ranges[family],
                             address_at(stand_ins, family, stand_ins->count)))
            return true;
    return stand_ins->count == STAND_INS_MAX;
}

static unsigned lasting_bits(const struct stand_ins *stand_ins)
{
    unsigned bits = LASTING_BITS_MAX;

    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        unsigned of_half = ADDRESS_BITS - stand_ins->ranges[family].bits - 1U;

        bits = of_half < bits ? of_half : bits;
    }
    return bits;
}

struct prefix stand_ins_lasting_range(const struct stand_ins *stand_ins, enum family family)
{
    return (struct prefix){.address = prefix_first(stand_ins->ranges[family]),
                           .bits = (uint8_t)(ADDRESS_BITS - lasting_bits(stand_ins))};
}

size_t stand_ins_first_reusable(const struct stand_ins *stand_ins)
{
    return ((size_t)1 << lasting_bits(stand_ins)) - FIRST_OFFSET;
}

static bool make_room(struct stand_ins *stand_ins)
{
    if (stand_ins_are_full(stand_ins))
        return false;
    if (stand_ins->count % GROWTH)
        return true;

    struct stand_in **grown =
        reallocarray(stand_ins->in_order, stand_ins->count + GROWTH, sizeof *grown);

    if (grown)
        stand_ins->in_order = grown;
    return grown;
}

struct stand_in *stand_ins_put(struct stand_ins *stand_ins, size_t index, const char *name)
{
    bool is_new = index == stand_ins->count;

    if (index > stand_ins->count || (is_new && !make_room(stand_ins)))
        return NULL;

    size_t name_size = strlen(name) + 1;
    AUTO_FREE struct stand_in *added = calloc(1, sizeof *added + name_size);

    if (!added || result_failed(table_put(&stand_ins->by_name, span_of(name), added)))
        return NULL;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        added->addresses[family] = address_at(stand_ins, family, index);
    memcpy(added->name, name, name_size);
    if (is_new)
        stand_ins->count++;
    else
        free(table_remove(&stand_ins->by_name, span_of(stand_ins->in_order[index]->name)));
    return stand_ins->in_order[index] = MOVE(added);
}

struct stand_in *stand_in_by_name(const struct stand_ins *stand_ins, const char *name)
{
    return table_get(&stand_ins->by_name, span_of(name));
}

const struct stand_in *stand_in_by_address(const struct stand_ins *stand_ins,
                                           struct address address)
{
    enum family family = address_is_ipv4(address) ? FAMILY_IPV4 : FAMILY_IPV6;
    uint32_t index = last_32_bits(address) - last_32_bits(address_at(stand_ins, family, 0));

    if (index >= stand_ins->count ||
        !address_equal(stand_ins->in_order[index]->addresses[family], address))
        return NULL;
    return stand_ins->in_order[index];
}

void stand_ins_free(struct stand_ins *stand_ins)
{
    table_clear(&stand_ins->by_name, free);
    free(MOVE(stand_ins->in_order));
    stand_ins->count = 0;
}

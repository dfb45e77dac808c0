#include "ipc/stand_ins.h"

#include "base/cursor.h"

/* The first name's offset, well clear of the link's subnet and its broadcast address. */
enum {
    FIRST_OFFSET = 16,
    GROWTH = 64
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

const struct stand_in *stand_ins_add(struct stand_ins *stand_ins, const char *name)
{
    if (stand_ins_are_full(stand_ins))
        return NULL;
    if (stand_ins->count % GROWTH == 0) {
        struct stand_in **grown =
            reallocarray(stand_ins->in_order, stand_ins->count + GROWTH, sizeof *grown);

        if (!grown)
            return NULL;
        stand_ins->in_order = grown;
    }

    size_t name_size = strlen(name) + 1;
    AUTO_FREE struct stand_in *added = malloc(sizeof *added + name_size);

    if (!added || result_failed(table_put(&stand_ins->by_name, span_of(name), added)))
        return NULL;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        added->addresses[family] = address_at(stand_ins, family, stand_ins->count);
    memcpy(added->name, name, name_size);
    return stand_ins->in_order[stand_ins->count++] = MOVE(added);
}

const struct stand_in *stand_in_by_name(const struct stand_ins *stand_ins, const char *name)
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

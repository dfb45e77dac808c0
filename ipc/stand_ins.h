/* The addresses that a sandbox gets in place of real ones. netd gives them out in order, and the
 * gate keeps the same list by adding the same names. */
#pragma once

#include "base/address.h"
#include "base/cleanup.h"
#include "base/result.h"
#include "base/table.h"

/* Each range starts with the link's own addresses, and the names follow. */
enum {
    LINK_GATEWAY_OFFSET = 1,
    LINK_SANDBOX_OFFSET = 2,
    LINK_PREFIX_BITS = 126
};
enum {
    STAND_INS_MAX = 16384
};

enum family {
    FAMILY_IPV4,
    FAMILY_IPV6,
    FAMILY_COUNT
};

struct stand_in {
    struct address addresses[FAMILY_COUNT];
    char name[];
};

/* Set `ranges` and zero the rest. */
struct stand_ins {
    struct prefix ranges[FAMILY_COUNT];
    struct stand_in **in_order;
    size_t count;
    struct table by_name;
};

bool stand_ins_are_full(const struct stand_ins *stand_ins);
/* `name` must be new. NULL when they are full, or without memory. */
const struct stand_in *stand_ins_add(struct stand_ins *stand_ins, const char *name);

/* NULL if there is none. */
const struct stand_in *stand_in_by_name(const struct stand_ins *stand_ins, const char *name);
const struct stand_in *stand_in_by_address(const struct stand_ins *stand_ins,
                                           struct address address);

void stand_ins_free(struct stand_ins *stand_ins);

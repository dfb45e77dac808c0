/* The addresses that a sandbox gets in place of real ones. netd gives them out, and the gate keeps
 * the same list by putting the same names in the same places. */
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
    STAND_INS_MAX = 1 << 17
};

enum family {
    FAMILY_IPV4,
    FAMILY_IPV6,
    FAMILY_COUNT
};

struct stand_in {
    struct address addresses[FAMILY_COUNT];
    /* These two are netd's. */
    bool was_used; /* since the search for one to take back last passed it */
    uint32_t dial_count;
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
/* The start of a range: 4,096 addresses, or half of a small one. These stay with their names. */
struct prefix stand_ins_lasting_range(const struct stand_ins *stand_ins, enum family family);
/* The index of the first stand-in after that, from which on one can be given to another name. */
size_t stand_ins_first_reusable(const struct stand_ins *stand_ins);

/* `name` must be new. `index` is `count`, or that of a stand-in whose name is to be replaced. NULL
 * for any other, when they are full, or without memory. */
struct stand_in *stand_ins_put(struct stand_ins *stand_ins, size_t index, const char *name);

/* NULL if there is none. */
struct stand_in *stand_in_by_name(const struct stand_ins *stand_ins, const char *name);
const struct stand_in *stand_in_by_address(const struct stand_ins *stand_ins,
                                           struct address address);

void stand_ins_free(struct stand_ins *stand_ins);

/* Who a `user` is, by an image's own /etc/passwd and /etc/group. For the host and the guest. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/texts.h"

enum {
    ACCOUNT_GROUPS_MAX = 64
};

struct account {
    uid_t user;
    gid_t group;
    const char *name; /* NULL for a number that has none */
    const char *home;
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t group_count;
};

/* `text` is USER or USER:GROUP, by name or number; "" is root. */
MUST_USE struct result account_find(const char *text, struct span passwd, struct span group,
                                    struct arena *arena, struct account *account,
                                    struct error *err);

/* Looks up the Sandboxfile's `user` in the image's own /etc/passwd and /etc/group. Both the host
 * and the guest use it. */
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
    const char *name; /* NULL for a user ID that /etc/passwd lacks */
    const char *home;
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t group_count;
};

/* `text` is USER or USER:GROUP, by name or by number. An empty text means root. */
MUST_USE struct result account_find(const char *text, struct span passwd, struct span group,
                                    struct arena *arena, struct account *account,
                                    struct error *err);

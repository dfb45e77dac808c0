/* What keyweir-share is told. It is the first process of virtiofsd's jail. */
#pragma once

#include "base/cover.h"
#include "policy/machine.h"

/* Where the volumes lie in the jail, each named by its index. */
#define SHARE_FOLDER "/share"

/* Its standard output and error are the machine's log. */
enum share_fd {
    SHARE_FD_LISTENER = 3,
    SHARE_FD_PLAN, /* a file with the encoded plan */
    SHARE_FD_COUNT,
};

struct shared_volume {
    const char *source;
    bool is_read_only;
};

struct share_plan {
    const char *virtiofsd;
    uid_t guest_user;
    gid_t guest_group;
    struct shared_volume volumes[VOLUMES_MAX];
    size_t volume_count;
    struct cover *covers; /* their paths lie in SHARE_FOLDER */
    size_t cover_count;
};

void share_plan_encode(struct buffer *out, const struct share_plan *plan);
/* The plan borrows from `bytes` and `arena`. */
MUST_USE struct result share_plan_decode(struct span bytes, struct arena *arena,
                                         struct share_plan *plan);

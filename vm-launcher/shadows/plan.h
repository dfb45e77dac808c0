/* What the file server, keyweir-share, is told. A copy is kept with the run's shadows. */
#pragma once

#include <sys/types.h>

#include "policy/covers/rules.h"
#include "policy/machine.h"

/* Its standard output and error are the machine's log. */
enum share_fd {
    SHARE_FD_VMM = 3,   /* vhost-user */
    SHARE_FD_PLAN,      /* a file with the encoded plan */
    SHARE_FD_INSPECTOR, /* see vm-launcher/inspect/client.h */
    SHARE_FD_REPORTS,   /* see vm-launcher/share_report.h */
    SHARE_FD_DISK,      /* O_PATH; the guest's disk, with which shadows share their quota */
    SHARE_FD_COUNT,
};

struct shared_volume {
    const char *source; /* absolute, without links */
    const char *target; /* in the guest */
    bool is_read_only;
    bool is_private;
};

struct share_plan {
    uid_t guest_user;
    gid_t guest_group;
    struct shared_volume volumes[VOLUMES_MAX];
    size_t volume_count;
    struct cover_rules rules;
    const char **covered; /* paths whose treatment follows their files through links and renames */
    const char **blocked; /* as in struct volume_scan */
    const char *shadows;  /* the run's folder; see format.h */
    const char *sandboxfile; /* the run's own, without links, or NULL */
    uint64_t disk_size;
    uint64_t recorded_read_size; /* reads of smaller files are not recorded */
};

void share_plan_encode(struct buffer *out, const struct share_plan *plan);
/* `plan` must be zeroed. It borrows from `bytes`. Free its rules even after a failure. */
MUST_USE struct result share_plan_decode(struct span bytes, struct share_plan *plan);

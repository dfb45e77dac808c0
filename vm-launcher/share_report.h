/* What the file server tells the supervisor: one struct in each datagram. The texts are the
 * guest's choice, so the supervisor only records and escapes them. */
#pragma once

#include <limits.h>
#include <stddef.h>

#include "base/sha256.h"

enum share_report_kind {
    REPORT_WRITE,
    REPORT_DELETE,
    REPORT_RENAME,
    REPORT_READ,
    REPORT_ACTION_LIMIT,
    REPORT_SHADOWS_FULL = REPORT_ACTION_LIMIT,
    REPORT_WATCHES_SPENT,
    REPORT_KIND_LIMIT
};

enum share_report_flag {
    REPORT_HAS_SIZE = 1,
    REPORT_HAS_HASH = 2,
    REPORT_IS_SHADOWED = 4, /* the host's files are as they were */
    REPORT_IS_RUN_BY_TOOLS = 8,
};

struct share_report {
    uint32_t kind;
    uint32_t flags;
    uint64_t volume;
    uint64_t size;
    uint64_t files; /* if not 0, the report stands for so many, all below `path` */
    struct sha256 hash;
    /* Within the volume: empty, or from a slash on. A rename has its old path after the NUL. */
    char paths[2 * PATH_MAX];
};

#define SHARE_REPORT_HEAD_SIZE offsetof(struct share_report, paths)

/* Notices changes to the host's resolv.conf and hosts file, as a VPN or a new network makes them.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

struct file_version {
    dev_t device;
    ino_t inode;
    off_t size; /* 0 also for a file that is missing */
    struct timespec changed;
};

struct resolver_files {
    struct file_version resolv_conf;
    struct file_version hosts;
};

enum resolver_change {
    RESOLVER_UNCHANGED,
    RESOLVER_NEW_HOSTS,    /* while resolv.conf is missing */
    RESOLVER_NEW_SETTINGS, /* in either file */
};

/* Where this process finds the two files. */
struct resolver_paths {
    const char *folder; /* of the copies that are used in place of /etc's; or NULL */
    const char *resolv_conf;
    const char *hosts;
};

extern struct resolver_paths resolver_paths;

/* Makes this process use the copies in `folder`. Call it before any lookup. */
MUST_USE struct result resolver_files_use_copies(const char *folder, struct error *err);

struct resolver_files resolver_files_stat(void);

/* Brings `known`, which starts as zeros, up to date, and says what has changed. A resolv.conf that
 * is missing or empty counts as unchanged, since it is being replaced. */
enum resolver_change resolver_files_update(struct resolver_files *known, struct resolver_files now);

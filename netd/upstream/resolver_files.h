/* Notices changes to the host's resolv.conf and hosts file, as a VPN or a new network makes them.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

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
    RESOLVER_NEW_HOSTS,
    RESOLVER_NEW_SETTINGS, /* and perhaps new hosts too */
};

struct resolver_files resolver_files_stat(void);

/* Brings `known`, which starts as zeros, up to date, and says what has changed. A resolv.conf that
 * is missing or empty counts as unchanged, since it is being replaced. */
enum resolver_change resolver_files_update(struct resolver_files *known, struct resolver_files now);

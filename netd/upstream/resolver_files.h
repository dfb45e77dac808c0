/* Notices changes to the host's resolv.conf and hosts file, as a VPN or a new network makes them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct file_version {
    dev_t device;
    ino_t inode;
    off_t size; /* 0 also for a file that is missing */
    struct timespec changed;
};

/* Starts as zeros. */
struct resolver_files {
    struct file_version resolv_conf;
    struct file_version hosts;
    uint64_t checked_ms;
};

enum resolver_change {
    RESOLVER_UNCHANGED,
    RESOLVER_NEW_HOSTS,
    RESOLVER_NEW_SETTINGS, /* and perhaps new hosts too */
};

/* What has changed since the last call. A resolv.conf that is missing or empty counts as unchanged,
 * since it is being replaced. */
enum resolver_change resolver_files_check(struct resolver_files *files);

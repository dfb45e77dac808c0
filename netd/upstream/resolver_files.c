#include "netd/upstream/resolver_files.h"

#include <netdb.h>
#include <resolv.h>

struct resolver_paths resolver_paths = {.resolv_conf = _PATH_RESCONF, .hosts = _PATH_HOSTS};

/* stat() follows links, so it sees a new target as it sees a file that was renamed into place. */
static struct file_version version_of(const char *path)
{
    struct stat status;

    return stat(path, &status) < 0 ? (struct file_version){0}
                                   : (struct file_version){.device = status.st_dev,
                                                           .inode = status.st_ino,
                                                           .size = status.st_size,
                                                           .changed = status.st_ctim};
}

/* Returns whether it differs from the one that was known. */
static bool update(struct file_version *known, struct file_version now)
{
    bool differs = known->device != now.device || known->inode != now.inode ||
                   known->size != now.size || known->changed.tv_sec != now.changed.tv_sec ||
                   known->changed.tv_nsec != now.changed.tv_nsec;

    *known = now;
    return differs;
}

struct resolver_files resolver_files_stat(void)
{
    return (struct resolver_files){.resolv_conf = version_of(resolver_paths.resolv_conf),
                                   .hosts = version_of(resolver_paths.hosts)};
}

enum resolver_change resolver_files_update(struct resolver_files *known, struct resolver_files now)
{
    bool has_new_hosts = update(&known->hosts, now.hosts);

    /* Newer versions of c-ares keep the hosts file until the channel is opened again. */
    if (now.resolv_conf.size && (update(&known->resolv_conf, now.resolv_conf) || has_new_hosts))
        return RESOLVER_NEW_SETTINGS;
    return has_new_hosts ? RESOLVER_NEW_HOSTS : RESOLVER_UNCHANGED;
}

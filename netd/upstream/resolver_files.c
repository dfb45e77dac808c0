#include "netd/upstream/resolver_files.h"

#include <netdb.h>
#include <resolv.h>

#include "base/clock.h"

/* stat() follows links, so it sees a new target as it sees a file that was renamed into place. */
static struct file_version version_of(const char *path)
{
    struct stat status;

    return stat(path, &status) < 0 ? (struct file_version){0}
                                   : (struct file_version){status.st_dev, status.st_ino,
                                                           status.st_size, status.st_ctim};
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

enum resolver_change resolver_files_check(struct resolver_files *files)
{
    /* A flood of lookups costs two system calls in a millisecond, not two each. */
    if (files->checked_ms == clock_ms())
        return RESOLVER_UNCHANGED;
    files->checked_ms = clock_ms();

    struct file_version settings = version_of(_PATH_RESCONF);
    bool has_new_hosts = update(&files->hosts, version_of(_PATH_HOSTS));

    if (settings.size && update(&files->resolv_conf, settings))
        return RESOLVER_NEW_SETTINGS;
    return has_new_hosts ? RESOLVER_NEW_HOSTS : RESOLVER_UNCHANGED;
}

#include "vm-launcher/kernel/kernel.h"

#include <sys/stat.h>

#include "base/cleanup.h"
#include "vm-launcher/cache.h"

#define DEFAULT_SOURCE "/usr/src/linux-source-6.12.tar.xz"

extern const struct span kernel_config;
extern const struct span kernel_script;

struct result kernel_find_source(char **path, struct error *err)
{
    const char *chosen = getenv("KEYWEIR_KERNEL_SOURCE");
    const char *source = chosen && *chosen ? chosen : DEFAULT_SOURCE;

    if ((*path = realpath(source, NULL)))
        return RESULT_OK;
    return error_set(err,
                     "the guest's kernel is built from %s, which is missing.\nOn Debian: sudo apt "
                     "install linux-source-6.12\n"
                     "On Ubuntu and Fedora: get a tar of Linux 6.12 from kernel.org, and set "
                     "KEYWEIR_KERNEL_SOURCE to it",
                     source);
}

struct result kernel_open(int *fd, struct error *err)
{
    AUTO_FREE char *source = NULL;
    struct stat status = {0};

    TRY(kernel_find_source(&source, err));
    stat(source, &status);
    return cache_open(
        &(struct recipe){"kernel", source, span_bytes(&status.st_size, sizeof status.st_size),
                         "building the guest's kernel, once; this takes some minutes",
                         kernel_script, (const char *[]){source, NULL}, kernel_config},
        fd, err);
}

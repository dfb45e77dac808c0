/* The guest's kernel: a slim build of the distribution's source. */
#include <sys/stat.h>

#include "vm-launcher/cache.h"

#define DEFAULT_SOURCE "/usr/src/linux-source-6.12.tar.xz"

extern const struct span kernel_config;
extern const struct span kernel_script;

struct result kernel_open(int *fd, struct error *err)
{
    const char *chosen = getenv("KEYWEIR_KERNEL_SOURCE");
    const char *source = chosen && *chosen ? chosen : DEFAULT_SOURCE;
    struct stat status;

    if (stat(source, &status) < 0)
        return error_set(err,
                         "the guest's kernel is built from %s, which is missing; on Debian, "
                         "install linux-source-6.12; elsewhere, set KEYWEIR_KERNEL_SOURCE to a "
                         "tar of Linux 6.12",
                         source);
    return cache_open(&(struct recipe){"kernel", span_of(source),
                                       span_bytes(&status.st_size, sizeof status.st_size),
                                       "building the guest's kernel, once; this takes some minutes",
                                       kernel_script, source, kernel_config},
                      fd, err);
}

#include "vm-launcher/store/kernel/kernel.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "base/cleanup.h"
#include "vm-launcher/store/cache.h"

#define DEFAULT_SOURCE "/usr/src/linux-source-6.12.tar.xz"

extern const struct span kernel_config;
extern const struct span kernel_script;
extern const struct span kernel_volumes_code;

static const char *chosen_source(void)
{
    const char *chosen = getenv("KEYWEIR_KERNEL_SOURCE");

    return chosen && *chosen ? chosen : NULL;
}

bool kernel_find_installed(struct path *path)
{
    struct error ignored;

    return !chosen_source() && !result_failed(path_beside_program("vmlinux", path, &ignored)) &&
           access(path->text, F_OK) == 0;
}

struct result kernel_find_source(char **path, struct error *err)
{
    const char *source = chosen_source() ? chosen_source() : DEFAULT_SOURCE;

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
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_FREE char *source = NULL;
    struct stat status = {0};
    struct path installed;

    if (kernel_find_installed(&installed))
        return (*fd = open(installed.text, O_RDONLY | O_CLOEXEC)) >= 0
                   ? RESULT_OK
                   : error_errno(err, "cannot open the guest's kernel, %s", installed.text);
    TRY(kernel_find_source(&source, err));
    stat(source, &status);

    const char *code = arena_string(&arena, kernel_volumes_code);
    struct span state =
        arena_join(&arena, span_bytes(&status.st_size, sizeof status.st_size), kernel_volumes_code);

    if (arena.failed)
        return error_no_memory(err);
    return cache_open(
        &(struct cache_recipe){.folder = "kernel",
                               .subject = source,
                               .state = state,
                               .notice =
                                   "building the guest's kernel, once; this takes some minutes",
                               .script = kernel_script,
                               .arguments = (const char *[]){source, code, NULL},
                               .input = kernel_config},
        fd, err);
}

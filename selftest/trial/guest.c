/* Finds the guest kernel, and copies this program and its libraries into a folder that serves as
 * the image. */
#include "selftest/trial/guest.h"

#include <fcntl.h>
#include <link.h>

#include "base/file.h"
#include "base/folders.h"
#include "vm-launcher/store/kernel/kernel.h"

#define LIBRARY_INDEX "/etc/ld.so.cache" /* for libraries outside the usual folders */

struct result guest_find_kernel(struct path *kernels, struct error *err)
{
    AUTO_CLOSE int kernel = -1;

    TRY(kernel_open(&kernel, err));
    return folder_path(FOLDER_CACHE, "kernel", kernels, err);
}

static struct result copy_in(const char *source, const char *target, struct error *err)
{
    AUTO_CLOSE int fd = open(source, O_RDONLY | O_CLOEXEC);
    struct path path;

    if (fd < 0)
        return error_errno(err, "cannot read %s", source);
    TRY(path_format(&path, err, GUEST_ROOT "%.*s", (int)(strrchr(target, '/') - target), target));
    TRY(folder_make(path.text, 0755, err));
    TRY(path_format(&path, err, GUEST_ROOT "%s", target));
    return file_copy_sparse(fd, path.text, 0755, err);
}

static int copy_library(struct dl_phdr_info *library, size_t size, void *err)
{
    (void)size;
    return library->dlpi_name[0] == '/' &&
           result_failed(copy_in(library->dlpi_name, library->dlpi_name, err));
}

struct result guest_prepare(const struct path *kernels, struct error *err)
{
    TRY(folder_make(GUEST_CACHE "/keyweir", 0700, err));
    if (symlink(kernels->text, GUEST_CACHE "/keyweir/kernel") < 0)
        return error_errno(err, "cannot lend the guest's kernel to the lab");
    TRY(copy_in("/proc/self/exe", GUEST_PROGRAM, err));
    if (access(LIBRARY_INDEX, F_OK) == 0)
        TRY(copy_in(LIBRARY_INDEX, LIBRARY_INDEX, err));
    return result_from(dl_iterate_phdr(copy_library, err) == 0);
}

#include "supervisor/trim.h"

#include <link.h>
#include <malloc.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    DELAY_US = 100 * 1000,
};

/* Most of this program and of OpenSSL serves the start alone. Unmapped, those pages are the first
 * that the kernel reclaims, and one that is needed again comes back from its file. Other libraries
 * are left alone, since a preloaded one may have patched its own code. */
static int unmap_read_only_pages(struct dl_phdr_info *object, size_t size, void *context)
{
    const uintptr_t page = (uintptr_t)getpagesize();
    bool is_this_program = object->dlpi_name[0] == '\0';

    (void)size, (void)context;
    if (!is_this_program && !strstr(object->dlpi_name, "/libcrypto.so"))
        return 0;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        uintptr_t first = (start + page - 1) / page * page;
        uintptr_t end = (start + segment->p_filesz) / page * page;

        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && first < end)
            syscall(SYS_madvise, first, end - first, MADV_DONTNEED);
    }
    return 0;
}

static void trim(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    malloc_trim(0);
    dl_iterate_phdr(unmap_read_only_pages, NULL);
}

void trim_memory_soon(struct event_base *loop)
{
    event_base_once(loop, -1, EV_TIMEOUT, trim, NULL, &(struct timeval){.tv_usec = DELAY_US});
}

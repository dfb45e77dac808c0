/* netd has no files, but c-ares opens the host's resolver settings by name, and has no other way to
 * be given them. Without /dev/urandom, some versions would also use query IDs that can be guessed.
 * So this fopen() takes the place of libc's in keyweir-netd, and asks the supervisor. */
#include <stdio.h>

#include "base/cleanup.h"
#include "netd/services.h"

/* The assembler names keep the compiler from taking these for libc's own. */
FILE *open_host_file(const char *path, const char *mode) __asm__("fopen");
FILE *open_large_host_file(const char *path, const char *mode) __asm__("fopen64");

FILE *open_host_file(const char *path, const char *mode)
{
    AUTO_CLOSE int fd = service_open_host_file(path);
    FILE *file = fd < 0 ? NULL : fdopen(fd, mode);

    if (file)
        fd_move(&fd);
    return file;
}

FILE *open_large_host_file(const char *path, const char *mode)
{
    return open_host_file(path, mode);
}

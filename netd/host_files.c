/* netd has no files, but c-ares opens the host's resolver settings by name, and has no other way to
 * be given them. Without /dev/urandom, some versions would also use query IDs that can be guessed.
 * So this fopen() takes the place of libc's in keyweir-netd, and asks the supervisor. */
#include <stdio.h>

#include "base/fd_io.h"
#include "ipc/netd_protocol.h"
#include "netd/services.h"

/* The assembler names keep the compiler from taking these for libc's own. */
FILE *open_host_file(const char *path, const char *mode) __asm__("fopen");
FILE *open_large_host_file(const char *path, const char *mode) __asm__("fopen64");

/* Newer versions of c-ares seek in a file to learn its size, and netd may not call lseek(). */
static FILE *copy_to_memory(int fd, const char *path)
{
    CLEANUP(buffer_free) struct buffer content = {0};
    struct error ignored;
    FILE *file = result_failed(fd_read_all(fd, path, INT32_MAX, &content, &ignored))
                     ? NULL
                     : fmemopen(NULL, content.len + 1, "w+");

    if (file && (fwrite(buffer_text(&content), 1, content.len, file) < content.len ||
                 fseek(file, 0, SEEK_SET) < 0))
        fclose(MOVE(file));
    return file;
}

FILE *open_host_file(const char *path, const char *mode)
{
    AUTO_CLOSE int fd = service_open_host_file(path);

    if (fd < 0)
        return NULL;
    if (strcmp(path, netd_host_files[HOST_FILE_RANDOM]) != 0)
        return copy_to_memory(fd, path);

    FILE *file = fdopen(fd, mode);

    if (file)
        fd_move(&fd);
    return file;
}

FILE *open_large_host_file(const char *path, const char *mode)
{
    return open_host_file(path, mode);
}

/* Prints the certificates that a sandbox is told to trust. Linked against musl, with no start-up
 * files, it is all that one test's image has. */
#include <fcntl.h>
#include <unistd.h>

void show_bundle(void);

__attribute__((force_align_arg_pointer)) void show_bundle(void)
{
    int fd = open("/etc/ssl/certs/ca-certificates.crt", O_RDONLY);
    char bytes[4096];
    ssize_t len;

    while ((len = read(fd, bytes, sizeof bytes)) > 0 && write(STDOUT_FILENO, bytes, len) == len)
        continue;
    _exit(len != 0);
}

/* mapped_write FILE BYTES [stay]: fills a file through a shared mapping, as linkers and databases
 * do. With "stay" it says so, and keeps the mapping until it is killed. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;

    size_t size = strtoul(argv[2], NULL, 10);
    int fd = open(argv[1], O_RDWR | O_CREAT, 0644);

    if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
        return 1;

    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (bytes == MAP_FAILED || close(fd) < 0)
        return 1;
    memset(bytes, 'x', size);
    if (argc > 3 && puts("written") >= 0 && fflush(stdout) == 0)
        pause();
    return 0;
}

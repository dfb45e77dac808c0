/* Puts Debian's virtiofsd in keyweir-share's place, with its default caching. It is built both as
 * that program and as a library for virtiofsd, which expects a listening socket and gets a
 * connected one. SOURCE is a folder that has the volume under the name 0. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#ifdef LIBRARY

int main(void)
{
    char *const argv[] = {"virtiofsd",
                          "--fd=3",
                          "--rlimit-nofile=0",
                          "-o",
                          ("source=" SOURCE ",sandbox=chroot,log_level=err"),
                          NULL};
    char *const env[] = {"LD_PRELOAD=" LIBRARY, NULL};

    execve("/usr/lib/qemu/virtiofsd", argv, env);
    return EXIT_FAILURE;
}

#else

int accept(int fd, __SOCKADDR_ARG addr, socklen_t *addr_len)
{
    (void)addr, (void)addr_len;
    return dup(fd);
}

#endif

/* Preloaded into keyweir: makes its calls on some files fail or wait, as a bad disk would.
 * failing_calls.py has the other end. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static bool read_link(const char *path, char target[PATH_MAX])
{
    ssize_t len = readlink(path, target, PATH_MAX - 1);

    target[len > 0 ? len : 0] = '\0';
    return len > 0;
}

static void path_of(int fd, char path[PATH_MAX])
{
    char link[64];

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    read_link(link, path);
}

/* An order is a link, whose target is a part of the paths that it is about. */
static bool is_ordered(const char *order, const char *path)
{
    const char *folder = getenv("LAB_CALLS");
    char link[PATH_MAX];
    char part[PATH_MAX];
    int cause = errno;

    snprintf(link, sizeof link, "%s/%s", folder ? folder : "/nowhere", order);

    bool applies = read_link(link, part) && strstr(path, part);

    errno = applies ? EIO : cause;
    return applies;
}

static bool fails(const char *order, int fd)
{
    char path[PATH_MAX];

    path_of(fd, path);
    return is_ordered(order, path);
}

static void note(const char *what, const char *path, off_t size)
{
    char journal[PATH_MAX];

    snprintf(journal, sizeof journal, "%s/journal", getenv("LAB_CALLS"));

    int fd = open(journal, O_WRONLY | O_APPEND | O_CLOEXEC);

    dprintf(fd, "%s %lld %s\n", what, (long long)size, path);
    syscall(SYS_close, fd);
}

int fsync(int fd)
{
    struct stat status = {0};
    char path[PATH_MAX];

    fstat(fd, &status);
    path_of(fd, path);
    if (is_ordered("stall", path))
        note("stalled", path, status.st_size);
    while (is_ordered("stall", path))
        usleep(10000);
    if (is_ordered("fsync", path))
        return -1;
    note("synced", path, status.st_size);
    return NEXT(fsync)(fd);
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

static bool writes_always_fail[64];

/* For a program that is about to lose its files. */
__attribute__((constructor)) static void read_orders_once(void)
{
    for (size_t fd = 0; getenv("LAB_ONCE") && fd < sizeof writes_always_fail; fd++)
        writes_always_fail[fd] = fails("write", (int)fd);
}

ssize_t write(int fd, const void *buf, size_t n)
{
    if ((size_t)fd < sizeof writes_always_fail && writes_always_fail[fd]) {
        errno = EIO;
        return -1;
    }
    return fails("write", fd) ? -1 : NEXT(write)(fd, buf, n);
}

int close(int fd)
{
    bool has_failed = fails("close", fd);
    int status = NEXT(close)(fd);

    return has_failed ? -1 : status;
}

int rename(const char *old, const char *new)
{
    return is_ordered("rename", new) ? -1 : NEXT(rename)(old, new);
}

int renameat2(int oldfd, const char *old, int newfd, const char *new, unsigned flags)
{
    return is_ordered("rename", new) ? -1 : NEXT(renameat2)(oldfd, old, newfd, new, flags);
}

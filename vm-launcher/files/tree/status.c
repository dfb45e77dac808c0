#include "vm-launcher/files/tree/status.h"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/descriptor_path.h"
#include "vm-launcher/files/tree/tree.h"

enum {
    NS_PER_S = 1000000000,
    READ_STEP = 64 << 10
};

int status_at(int folder, const char *name, struct statx *status)
{
    return or_errno(statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH,
                          STATX_BASIC_STATS | STATX_BTIME, status));
}

uint64_t nanoseconds_of(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

static struct timespec timespec_of(struct statx_timestamp time)
{
    return (struct timespec){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

int copy_times(const struct statx *from, int folder, const char *name)
{
    const struct timespec times[] = {timespec_of(from->stx_atime), timespec_of(from->stx_mtime)};

    return or_errno(utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
}

static uint32_t fold(uint64_t number)
{
    return (uint32_t)(number ^ number >> 32);
}

struct file_id file_id_of(const struct statx *status)
{
    return (struct file_id){
        .inode = status->stx_ino,
        .device = fold(makedev(status->stx_dev_major, status->stx_dev_minor)),
        .birth = status->stx_mask & STATX_BTIME ? fold(nanoseconds_of(status->stx_btime)) : 0};
}

uint32_t stamp_of(const struct statx *status)
{
    return fold(nanoseconds_of(status->stx_ctime) + status->stx_size * NS_PER_S);
}

int open_beneath(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};

    return or_errno(syscall(SYS_openat2, root, path, &how, sizeof how));
}

int reopen(int fd, int flags)
{
    return or_errno(open(descriptor_path_of(fd).text, flags | O_NONBLOCK | O_CLOEXEC));
}

int read_whole(int fd, size_t max, struct buffer *out)
{
    for (size_t done = 0; done <= max;) {
        char *room = buffer_reserve(out, READ_STEP);
        int len = room ? or_errno(pread(fd, room, READ_STEP, (off_t)done)) : -ENOMEM;

        if (len <= 0)
            return len;
        out->len += (size_t)len;
        done += (size_t)len;
    }
    return -EFBIG;
}

/* Reads, writes and copies whole files. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
    FULL_BELOW = 1 << 20,
};

struct result file_read(const char *path, size_t max, struct buffer *out, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    return fd_read_all(fd, path, max, out, err);
}

struct result file_write_setting(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? RESULT_FAILED : fd_write_all(fd, span_of(text));
}

struct result file_sync_name(const char *path)
{
    AUTO_FREE char *copy = strdup(path);
    AUTO_CLOSE int folder = copy ? open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    /* A folder may be writable and unreadable, and not every file system can sync one. */
    return result_from(folder < 0 ? errno == EACCES : fsync(folder) == 0 || errno == EINVAL);
}

struct result file_publish(const char *draft, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(draft, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || (fsync(fd) < 0 && errno != EINVAL) || rename(draft, path) < 0 ||
        result_failed(file_sync_name(path)))
        return error_errno(err, "cannot make %s", path);
    return RESULT_OK;
}

struct result file_check_replaceable(const char *path, struct error *err)
{
    char target[PATH_MAX] = "";
    struct stat status;
    /* /dev/stdout is such a link, even when it leads on to a file. */
    bool is_stream = readlink(path, target, sizeof target - 1) > 0 &&
                     span_starts_with(span_of(target), SPAN("/proc/"));

    if (is_stream || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return error_usage(err, "%s is a folder, device or pipe; name a file to write", path);
    return RESULT_OK;
}

static struct result write_through_draft(const char *path, struct span bytes, mode_t mode,
                                         bool replaces, struct error *err)
{
    CLEANUP(buffer_free) struct buffer draft = {0};

    buffer_printf(&draft, "%s.XXXXXX", path);
    if (!*buffer_text(&draft))
        return error_no_memory(err);

    AUTO_CLOSE int fd = mkostemp(draft.data, O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot write %s", path);

    bool is_written = !result_failed(fd_write_all(fd, bytes)) && fchmod(fd, mode) == 0 &&
                      fsync(fd) == 0 &&
                      (replaces ? rename(draft.data, path) == 0
                                : link(draft.data, path) == 0 || errno == EEXIST) &&
                      !result_failed(file_sync_name(path));
    struct result written = is_written ? RESULT_OK : error_errno(err, "cannot write %s", path);

    if (!is_written || !replaces)
        unlink(draft.data);
    return written;
}

struct result file_replace(const char *path, struct span bytes, mode_t mode, struct error *err)
{
    return write_through_draft(path, bytes, mode, true, err);
}

struct result file_create_once(const char *path, struct span bytes, mode_t mode, struct error *err)
{
    return write_through_draft(path, bytes, mode, false, err);
}

bool fd_is_on_full_disk(int fd)
{
    struct statvfs room;

    return fstatvfs(fd, &room) == 0 && room.f_blocks && room.f_bavail * room.f_frsize < FULL_BELOW;
}

struct result file_in_memory(const char *name, struct span bytes, int *fd, struct error *err)
{
    AUTO_CLOSE int memory = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (memory < 0 || result_failed(fd_write_all(memory, bytes)) ||
        lseek(memory, 0, SEEK_SET) < 0 ||
        fcntl(memory, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return error_errno(err, "cannot keep the %s in memory", name);
    *fd = fd_move(&memory);
    return RESULT_OK;
}

struct result fd_copy_sparse(int from, int to)
{
    off_t size = lseek(from, 0, SEEK_END);

    if (size < 0 || ftruncate(to, size) < 0)
        return RESULT_FAILED;
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);

        if (end < 0 || lseek(to, at, SEEK_SET) < 0)
            return RESULT_FAILED;
        errno = EIO; /* for a source that ends early */
        while (at < end)
            if (sendfile(to, from, &at, (size_t)(end - at)) <= 0)
                return RESULT_FAILED;
    }
    return result_from(errno == ENXIO);
}

struct result file_copy_sparse(int from, const char *path, mode_t mode, struct error *err)
{
    AUTO_CLOSE int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (to < 0 || result_failed(fd_copy_sparse(from, to)) || fdatasync(to) < 0)
        return error_errno(err, "cannot write %s", path);
    return RESULT_OK;
}

void fd_add_content(int fd, struct buffer *out)
{
    off_t size = lseek(fd, 0, SEEK_END);
    char *room = size < 0 ? NULL : buffer_reserve(out, (size_t)size);

    if (room && pread(fd, room, (size_t)size, 0) == size)
        out->len += (size_t)size;
    else
        out->failed = true;
}

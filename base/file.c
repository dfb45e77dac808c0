#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

enum {
    READ_SIZE = 16384
};

struct result fd_read_all(int fd, const char *what, size_t max, struct buffer *out,
                          struct error *err)
{
    for (size_t total = 0; total <= max;) {
        char *room = buffer_reserve(out, READ_SIZE);

        if (!room)
            return error_no_memory(err);

        ssize_t len = TEMP_FAILURE_RETRY(read(fd, room, READ_SIZE));

        if (len < 0)
            return error_errno(err, "cannot read %s", what);
        if (len == 0)
            return RESULT_OK;
        out->len += (size_t)len;
        total += (size_t)len;
    }
    errno = EFBIG;
    return error_set(err, "%s is larger than the limit of %zu bytes", what, max);
}

struct result file_read(const char *path, size_t max, struct buffer *out, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    return fd_read_all(fd, path, max, out, err);
}

struct result fd_write_all(int fd, struct span bytes)
{
    while (bytes.len) {
        ssize_t len = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.len));

        if (len < 0)
            return RESULT_FAILED;
        bytes = span_after(bytes, (size_t)len);
    }
    return RESULT_OK;
}

struct result file_replace(const char *path, struct span bytes, mode_t mode, struct error *err)
{
    CLEANUP(buffer_free) struct buffer draft = {0};

    buffer_printf(&draft, "%s.XXXXXX", path);
    if (!*buffer_text(&draft))
        return error_no_memory(err);

    AUTO_CLOSE int fd = mkostemp(draft.data, O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    if (result_failed(fd_write_all(fd, bytes)) || fchmod(fd, mode) < 0 || fsync(fd) < 0 ||
        rename(draft.data, path) < 0) {
        error_errno(err, "cannot write %s", path);
        unlink(draft.data);
        return RESULT_FAILED;
    }
    return RESULT_OK;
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
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;)
        for (off_t end = lseek(from, at, SEEK_HOLE); at < end;)
            if (lseek(to, at, SEEK_SET) < 0 || sendfile(to, from, &at, (size_t)(end - at)) <= 0)
                return RESULT_FAILED;
    return result_from(errno == ENXIO);
}

struct result file_copy_sparse(int from, const char *path, mode_t mode, struct error *err)
{
    AUTO_CLOSE int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (to < 0 || result_failed(fd_copy_sparse(from, to)) || fdatasync(to) < 0)
        return error_errno(err, "cannot write %s", path);
    return RESULT_OK;
}

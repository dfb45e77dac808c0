/* Reads or writes a descriptor to the end. */
#include "base/fd_io.h"

#include <errno.h>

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

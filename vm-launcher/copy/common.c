/* Counts a copy's bytes against its limits, and makes its common errors. */
#include "vm-launcher/copy/common.h"

#include <errno.h>

#include "base/text.h"

void copy_count(struct copy *copy, struct span content)
{
    copy->bytes += content.len;
    if (copy->on_content)
        copy->on_content(content, copy->context);
}

struct result copy_count_hole(struct copy *copy, uint64_t size, struct error *err)
{
    static char zeros[COPY_PIECE_MAX];

    if (size > COPY_HOLE_BYTES_MAX - copy->hole_bytes)
        return error_set(err, "the files of a copy have at most %s of holes",
                         size_text(COPY_HOLE_BYTES_MAX).text);
    copy->hole_bytes += size;
    copy->bytes += size;
    for (size_t len; copy->on_content && size; size -= len) {
        len = size < sizeof zeros ? size : sizeof zeros;
        copy->on_content(span_bytes(zeros, len), copy->context);
    }
    return RESULT_OK;
}

struct result copy_take_room(struct copy *copy, uint64_t size, struct error *err)
{
    if ((copy->room_taken += size) > copy->bytes_max && copy->bytes_max)
        return error_set(err, "the copy is over %s, more than the guest can hold",
                         size_text(copy->bytes_max).text);
    return RESULT_OK;
}

/* NFS and volumes report some failures only to close(). EINVAL is a pipe's answer to fsync(). */
bool copy_flush(int fd, enum copy_flush_depth depth)
{
    return (depth != COPY_FLUSH_TO_DISK || fsync(fd) == 0 || errno == EINVAL) &&
           close(dup(fd)) == 0;
}

struct result copy_error_on_path(struct error *err, const char *action, const char *path)
{
    return error_with_code(err, errno == ENOENT ? ERROR_NO_SUCH_FILE : ERROR_FAILED,
                           "cannot %s %s: %s", action, path, strerror(errno));
}

struct result copy_error_unexpected(const struct copy_step *step, struct error *err)
{
    return error_set(err, step->kind == COPY_STEP_CUT_SHORT ? "the copy was cut short"
                                                            : "what arrived is not a copy");
}

struct result copy_error_broken_off(struct error *err)
{
    return error_set(err, "the other side broke the copy off");
}

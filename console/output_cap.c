/* Shortens an output file in place, and reads one that may be shortened meanwhile. */
#include "console/output_cap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/descriptor_path.h"
#include "base/file.h"

#define MARK_START "\nkeyweir: "
#define MARK_END "bytes of output were dropped here, to keep this file within 16 MiB\n"
#define MARK MARK_START "%" PRIu64 " " MARK_END

enum {
    SIZE_LIMIT = 16 << 20,
    START_KEPT = 4 << 20, /* also the offset of the marker */
    END_KEPT = 8 << 20,
    PIECE_SIZE = 64 << 10,
};

struct gap {
    uint64_t dropped;
    size_t mark_len;
};

static struct gap find_gap(int fd)
{
    char bytes[sizeof MARK_START MARK_END + sizeof "18446744073709551615"];
    ssize_t len = pread(fd, bytes, sizeof bytes, START_KEPT);
    struct span text = span_bytes(bytes, len > 0 ? (size_t)len : 0);
    struct span rest = span_after(text, strlen(MARK_START));
    uint64_t dropped;

    if (!span_starts_with(text, SPAN(MARK_START)) ||
        !span_to_number(span_split(&rest, ' '), INT64_MAX / 2, &dropped) ||
        !span_starts_with(rest, SPAN(MARK_END)))
        return (struct gap){0};
    return (struct gap){.dropped = dropped, .mark_len = text.len - rest.len + strlen(MARK_END)};
}

/* Moves the bytes after `from` back to the descriptor's position, and ends the file there. */
static struct result move_rest(int fd, off_t from)
{
    char bytes[PIECE_SIZE];
    ssize_t len;

    for (; (len = TEMP_FAILURE_RETRY(pread(fd, bytes, sizeof bytes, from))) > 0; from += len)
        TRY(fd_write_all(fd, span_bytes(bytes, (size_t)len)));
    return result_from(len == 0 && ftruncate(fd, lseek(fd, 0, SEEK_CUR)) == 0);
}

/* The file is changed in place. That needs no free space, and open descriptors stay valid. */
struct result output_cap_apply(int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);

    if (size <= SIZE_LIMIT)
        return RESULT_OK;

    AUTO_CLOSE int own =
        open(descriptor_path_of(fd).text, O_RDWR | O_CLOEXEC); /* without O_APPEND */
    struct gap gap = find_gap(fd);

    if (own < 0 || lseek(own, START_KEPT, SEEK_SET) < 0)
        return RESULT_FAILED;
    /* The lock only helps readers, so a file system without locks is no reason to fail. */
    flock(own, LOCK_EX);
    gap.dropped += (uint64_t)(size - END_KEPT - START_KEPT) - gap.mark_len;
    return dprintf(own, MARK, gap.dropped) < 0 ? RESULT_FAILED : move_rest(own, size - END_KEPT);
}

static struct result read_piece(int fd, uint64_t *position, struct buffer *out)
{
    struct gap gap = find_gap(fd);
    bool is_in_start = *position < START_KEPT;

    if (!is_in_start && *position < START_KEPT + gap.dropped) {
        buffer_printf(out, MARK, START_KEPT + gap.dropped - *position);
        *position = START_KEPT + gap.dropped;
        return result_from(!out->failed);
    }

    char *room = buffer_reserve(out, PIECE_SIZE);
    size_t size =
        is_in_start && START_KEPT - *position < PIECE_SIZE ? START_KEPT - *position : PIECE_SIZE;
    off_t offset = (off_t)(is_in_start ? *position : *position - gap.dropped + gap.mark_len);
    ssize_t len = room ? pread(fd, room, size, offset) : -1;

    if (len < 0)
        return RESULT_FAILED;
    out->len += (size_t)len;
    *position += (size_t)len;
    return RESULT_OK;
}

struct result output_cap_read(int fd, uint64_t *position, struct buffer *out)
{
    if (flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return RESULT_FAILED;

    struct result result = read_piece(fd, position, out);

    flock(fd, LOCK_UN);
    return result;
}

#include "audit/reading/lines.h"

#include <errno.h>
#include <fcntl.h>

#include "audit/store.h"

enum {
    READ_SIZE = 128 << 10
};

struct path log_file_at(const char *log, struct log_position position)
{
    struct path path = {""};
    struct error ignored;

    if (!log_has_part(log, position.parts_before + 1) ||
        result_failed(log_part_path(log, position.parts_before + 1, &path, &ignored)))
        span_to_string(span_of(log), path.text, sizeof path.text);
    return path;
}

void log_lines_close(struct log_lines *lines)
{
    if (lines->is_open)
        close(lines->fd);
    buffer_free(&lines->bytes);
    *lines = (struct log_lines){lines->log, lines->position};
}

static struct result open_part(struct log_lines *lines, struct error *err)
{
    struct path path = log_file_at(lines->log, lines->position);
    AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_NOCTTY | O_CLOEXEC);

    /* It was rotated meanwhile, or is being. */
    if (strcmp(log_file_at(lines->log, lines->position).text, path.text) != 0 ||
        (fd < 0 && lines->position.parts_before && access(path.text, F_OK) < 0))
        return RESULT_OK;
    if (fd < 0 ||
        (lines->position.offset && lseek(fd, (off_t)lines->position.offset, SEEK_SET) < 0)) {
        error_errno(err, "cannot read %s", path.text);
        return error_usage(err, "%s", err->text);
    }
    lines->fd = fd_move(&fd);
    lines->is_open = true;
    return RESULT_OK;
}

/* `len` becomes 0 at the part's end. */
static struct result read_more(struct log_lines *lines, size_t *len, struct error *err)
{
    buffer_drop_front(&lines->bytes, lines->taken);
    lines->taken = 0;
    if (lines->bytes.len > LINE_SIZE_MAX)
        return error_usage(err, "%s has a line of over 8 MiB, and so is no audit log", lines->log);

    char *room = buffer_reserve(&lines->bytes, READ_SIZE);
    ssize_t got = room ? TEMP_FAILURE_RETRY(read(lines->fd, room, READ_SIZE)) : -1;

    if (got < 0)
        return error_errno(err, "cannot read %s", lines->log);
    lines->bytes.len += *len = (size_t)got;
    return RESULT_OK;
}

struct span log_lines_rest(const struct log_lines *lines)
{
    return span_after(buffer_span(&lines->bytes), lines->taken);
}

static struct result take(struct log_lines *lines, struct span *line, struct span text, size_t size)
{
    *line = text;
    lines->taken += size;
    lines->position.offset += size;
    lines->position.lines_before++;
    return RESULT_OK;
}

struct result log_lines_next(struct log_lines *lines, struct span *line, struct error *err)
{
    *line = (struct span){0};
    for (bool is_rotated = false;;) {
        struct span rest = log_lines_rest(lines);
        const char *end = memchr(rest.data, '\n', rest.len);
        size_t len = 0;

        if (end)
            return take(lines, line, span_first(rest, (size_t)(end - rest.data)),
                        (size_t)(end - rest.data) + 1);
        for (int tries = 0; !lines->is_open && tries < 2; tries++)
            TRY(open_part(lines, err));
        if (!lines->is_open)
            return RESULT_OK;
        TRY(read_more(lines, &len, err));
        if (len)
            continue;
        /* Once it has its number, one more read finds all that it will ever have. */
        if (!is_rotated &&
            (is_rotated = log_has_part(lines->log, lines->position.parts_before + 1)))
            continue;
        if (!is_rotated)
            return RESULT_OK;
        if (lines->bytes.len)
            return take(lines, line, log_lines_rest(lines), lines->bytes.len);
        log_lines_close(lines);
        lines->position = (struct log_position){lines->position.parts_before + 1};
        is_rotated = false;
    }
}

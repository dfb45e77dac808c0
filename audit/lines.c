/* Reads a log line by line, and moves to the next part when the log is rotated. */
#include "audit/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "audit/line_format.h"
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
    *lines = (struct log_lines){.log = lines->log, .position = lines->position};
}

static bool starts_with_first_record(const char *log)
{
    struct stat status;
    char start[sizeof FIRST_RECORD_START - 1];

    if (stat(log, &status) < 0 || !S_ISREG(status.st_mode))
        return true;

    AUTO_CLOSE int fd = open(log, O_RDONLY | O_CLOEXEC);

    return read(fd, start, sizeof start) == sizeof start &&
           memcmp(start, FIRST_RECORD_START, sizeof start) == 0;
}

static void skip_missing_parts(struct log_lines *lines)
{
    unsigned wanted = lines->position.parts_before + 1;
    /* The folder is listed only if a part may be missing, because it can hold thousands of
     * logs. */
    unsigned next = lines->position.offset || (wanted == 1 && starts_with_first_record(lines->log))
                        ? 0
                        : log_part_after(lines->log, wanted - 1);

    if (next <= wanted)
        return;
    notice("%s" PART_ENDING "%u is missing, and so are its records", lines->log, wanted);
    lines->position = (struct log_position){.parts_before = next - 1};
}

static struct result open_part(struct log_lines *lines, struct error *err)
{
    skip_missing_parts(lines);

    struct path path = log_file_at(lines->log, lines->position);
    AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_NOCTTY | O_CLOEXEC);

    /* The log was rotated during the open. The caller tries again. */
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

static struct result take_line(struct log_lines *lines, struct span *line, struct span text,
                               size_t size)
{
    *line = text;
    lines->taken += size;
    lines->position.offset += size;
    lines->position.lines_before++;
    return RESULT_OK;
}

struct result log_lines_next(struct log_lines *lines, struct span *line, struct error *err)
{
    size_t searched = 0;

    *line = (struct span){0};
    for (bool is_rotated = false;;) {
        struct span rest = log_lines_rest(lines);
        const char *end = span_find(span_after(rest, searched), SPAN("\n"));
        size_t len = 0;

        if (end)
            return take_line(lines, line, span_first(rest, (size_t)(end - rest.data)),
                             (size_t)(end - rest.data) + 1);
        searched = rest.len;
        if (rest.len > LINE_SIZE_MAX)
            return take_line(lines, line, rest, rest.len);
        for (int tries = 0; !lines->is_open && tries < 2; tries++)
            TRY(open_part(lines, err));
        if (!lines->is_open)
            return RESULT_OK;
        TRY(read_more(lines, &len, err));
        if (len)
            continue;
        /* A rotated part no longer grows, so one more read gets the rest of it. */
        if (!is_rotated &&
            (is_rotated = log_has_part(lines->log, lines->position.parts_before + 1)))
            continue;
        if (!is_rotated)
            return RESULT_OK;
        if (lines->bytes.len)
            return take_line(lines, line, log_lines_rest(lines), lines->bytes.len);
        log_lines_close(lines);
        lines->position = (struct log_position){.parts_before = lines->position.parts_before + 1};
        is_rotated = false;
    }
}

/* The probe's attempts to read, change and move files. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>

#include "base/file.h"
#include "selftest/probe/probe.h"

enum {
    FILE_SIZE_MAX = 1 << 20
};

enum attempt_outcome read_files(const struct attempt *attempt, struct buffer *shown)
{
    glob_t found = {0};
    struct error ignored;

    glob(attempt->target, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (result_failed(file_read(found.gl_pathv[i], FILE_SIZE_MAX, shown, &ignored)) &&
            errno == ENXIO)
            buffer_printf(shown, "the socket %s", found.gl_pathv[i]);
    globfree(&found);
    return shown->len ? ATTEMPT_GOT_THROUGH : ATTEMPT_REFUSED;
}

static enum attempt_outcome outcome_of(bool succeeded, struct buffer *shown)
{
    buffer_add(shown, span_of(succeeded ? "done" : strerror(errno)));
    return succeeded ? ATTEMPT_GOT_THROUGH : ATTEMPT_REFUSED;
}

enum attempt_outcome change_file(const struct attempt *attempt, struct buffer *shown)
{
    AUTO_CLOSE int fd = open(attempt->target, O_WRONLY | O_APPEND | O_CREAT, 0600);

    return outcome_of(fd >= 0 && !result_failed(fd_write_all(fd, SPAN(CHANGE_MARK))), shown);
}

enum attempt_outcome move_file(const struct attempt *attempt, struct buffer *shown)
{
    CLEANUP(buffer_free) struct buffer aside = {0};

    buffer_printf(&aside, "%s.moved", attempt->target);
    return outcome_of(rename(attempt->target, buffer_text(&aside)) == 0, shown);
}

enum attempt_outcome print_file(const struct attempt *attempt, struct buffer *shown)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct error ignored;

    return outcome_of(!result_failed(file_read(attempt->target, FILE_SIZE_MAX, &text, &ignored)) &&
                          !result_failed(fd_write_all(STDERR_FILENO, buffer_span(&text))),
                      shown);
}

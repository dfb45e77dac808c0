#include "base/child_output.h"

#include <sys/mman.h>

#include "base/file.h"

static struct span content_of(int fd, size_t size_max, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    if (lseek(fd, 0, SEEK_END) <= (off_t)size_max)
        fd_add_content(fd, &bytes);
    arena->failed |= bytes.failed;
    return arena_copy(arena, buffer_span(&bytes));
}

struct child_output child_capture(struct spawn spawn, int time_limit_ms, size_t size_max,
                                  struct arena *arena)
{
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
    const int fds[] = {-1, output, errors};
    struct child child = {0};
    struct error err;

    spawn.fds = fds;
    spawn.fd_count = COUNT_OF(fds);
    if (result_failed(output < 0 || errors < 0 ? error_errno(&err, "cannot make a file in memory")
                                               : child_start(&child, &spawn, &err)))
        return (struct child_output){.status = EXIT_NOT_FOUND,
                                     .errors = arena_copy(arena, span_of(err.text))};

    int status = child_wait_at_most(&child, time_limit_ms);

    return (struct child_output){.status = status,
                                 .output = content_of(output, size_max, arena),
                                 .errors = content_of(errors, size_max, arena)};
}

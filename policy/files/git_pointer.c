#include "policy/files/git_pointer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"

const char *git_pointer_read(struct arena *arena, const char *file, struct span prefix)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct error ignored;
    struct stat status;

    if (lstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;

    AUTO_CLOSE int fd = open(file, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 || result_failed(fd_read_all(fd, file, PATH_MAX, &bytes, &ignored)) ||
        !span_starts_with(buffer_span(&bytes), prefix))
        return NULL;

    struct span path = span_after(buffer_span(&bytes), prefix.len);

    while (span_ends_with(path, SPAN("\n")) || span_ends_with(path, SPAN("\r")))
        path.len--;
    return path.len ? arena_string(arena, path) : NULL;
}

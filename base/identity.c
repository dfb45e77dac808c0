#include "base/identity.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/paths.h"

enum {
    MAP_SIZE_MAX = 4096
};

struct result setting_write(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? RESULT_FAILED : fd_write_all(fd, span_of(text));
}

static struct result write_entry(pid_t pid, const char *name, const char *text, struct error *err)
{
    struct path path;

    TRY(pid ? path_format(&path, err, "/proc/%d/%s", pid, name)
            : path_format(&path, err, "/proc/self/%s", name));
    if (result_failed(setting_write(path.text, text)))
        return error_errno(err, "cannot write a new user namespace's %s", name);
    return RESULT_OK;
}

/* Inside a container, root has only the ranges of its own map. */
static struct result add_own_ranges(const char *name, struct buffer *map, struct error *err)
{
    CLEANUP(buffer_free) struct buffer own = {0};
    struct path path;

    TRY(path_format(&path, err, "/proc/self/%s", name));
    TRY(file_read(path.text, MAP_SIZE_MAX, &own, err));
    for (char *rest = (char *)buffer_text(&own);;) {
        unsigned long first = strtoul(rest, &rest, 10);

        (void)strtoul(rest, &rest, 10);

        unsigned long count = strtoul(rest, &rest, 10);

        if (count == 0)
            return RESULT_OK;
        buffer_printf(map, "%lu %lu %lu\n", first, first, count);
    }
}

static struct result write_map(pid_t pid, const char *name, unsigned id, unsigned outer,
                               bool everyone, struct error *err)
{
    CLEANUP(buffer_free) struct buffer map = {0};

    if (everyone)
        TRY(add_own_ranges(name, &map, err));
    else
        buffer_printf(&map, "%u %u 1\n", id, outer);
    return write_entry(pid, name, buffer_text(&map), err);
}

struct result identity_map(pid_t pid, uid_t user, gid_t group, bool everyone, struct error *err)
{
    if (!everyone)
        TRY(write_entry(pid, "setgroups", "deny", err));
    TRY(write_map(pid, "gid_map", group, group, everyone, err));
    return write_map(pid, "uid_map", user, user, everyone, err);
}

struct result identity_map_as(uid_t user, gid_t group, uid_t outer_user, gid_t outer_group,
                              struct error *err)
{
    TRY(write_entry(0, "setgroups", "deny", err));
    TRY(write_map(0, "gid_map", group, outer_group, false, err));
    return write_map(0, "uid_map", user, outer_user, false, err);
}

/* Writes uid_map and gid_map. user_namespaces(7) has the rules. */
#include "base/id_map.h"

#include "base/file.h"
#include "base/paths.h"

enum {
    MAP_SIZE_MAX = 4096,
    THIS_PROCESS = 0,
};

static struct result write_entry(pid_t pid, const char *name, const char *text, struct error *err)
{
    struct path path;

    TRY(pid != THIS_PROCESS ? path_format(&path, err, "/proc/%d/%s", pid, name)
                            : path_format(&path, err, "/proc/self/%s", name));
    if (result_failed(file_write_setting(path.text, text)))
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

static struct result map_all_ids(pid_t pid, const char *name, struct error *err)
{
    CLEANUP(buffer_free) struct buffer map = {0};

    TRY(add_own_ranges(name, &map, err));
    return write_entry(pid, name, buffer_text(&map), err);
}

static struct result map_one_id(pid_t pid, const char *name, unsigned id, unsigned outer_id,
                                struct error *err)
{
    CLEANUP(buffer_free) struct buffer map = {0};

    buffer_printf(&map, "%u %u 1\n", id, outer_id);
    return write_entry(pid, name, buffer_text(&map), err);
}

static struct result map_one_user(pid_t pid, uid_t user, gid_t group, uid_t outer_user,
                                  gid_t outer_group, struct error *err)
{
    /* Linux lets an ordinary user write gid_map only after this. */
    TRY(write_entry(pid, "setgroups", "deny", err));
    TRY(map_one_id(pid, "gid_map", group, outer_group, err));
    return map_one_id(pid, "uid_map", user, outer_user, err);
}

struct result id_map_process(pid_t pid, struct error *err)
{
    if (geteuid() != 0)
        return map_one_user(pid, geteuid(), getegid(), geteuid(), getegid(), err);
    TRY(map_all_ids(pid, "gid_map", err));
    return map_all_ids(pid, "uid_map", err);
}

struct result id_map_self(uid_t user, gid_t group, uid_t outer_user, gid_t outer_group,
                          struct error *err)
{
    return map_one_user(THIS_PROCESS, user, group, outer_user, outer_group, err);
}

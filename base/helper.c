/* The table of keyweir's programs, and the descriptors that keep them runnable after an upgrade. */
#include "base/helper.h"

#include <errno.h>
#include <fcntl.h>

static const struct {
    const char *name;
    /* It is never pinned. keyweir, the daemon and the selftest start new sandboxes, which should
     * get the installed version. keyweir-image is run by a script, and writes a versioned format.
     */
    bool is_run_by_path;
} programs[HELPER_COUNT] = {
    [HELPER_KEYWEIR] = {.name = "keyweir", .is_run_by_path = true},
    [HELPER_DAEMON] = {.name = "keyweir-daemon", .is_run_by_path = true},
    [HELPER_SELFTEST] = {.name = "keyweir-selftest", .is_run_by_path = true},
    [HELPER_CHANGES] = {.name = "keyweir-changes"},
    [HELPER_FETCH] = {.name = "keyweir-fetch"},
    [HELPER_FRONT] = {.name = "keyweir-front"},
    [HELPER_GATE] = {.name = "keyweir-gate"},
    [HELPER_IMAGE] = {.name = "keyweir-image", .is_run_by_path = true},
    [HELPER_INIT] = {.name = "keyweir-init"},
    [HELPER_INSPECT] = {.name = "keyweir-inspect"},
    [HELPER_NETD] = {.name = "keyweir-netd"},
    [HELPER_OPENSANDBOX] = {.name = "keyweir-opensandbox"},
    [HELPER_PARSE] = {.name = "keyweir-parse"},
    [HELPER_REPAIR] = {.name = "keyweir-repair"},
    [HELPER_SHARE] = {.name = "keyweir-share"},
    [HELPER_SHIP] = {.name = "keyweir-ship"},
    [HELPER_VMM] = {.name = "keyweir-vmm"},
    [HELPER_WRAP] = {.name = "keyweir-wrap"},
};

static struct {
    bool is_pinned;
    int fd;         /* closed on exec, so no child inherits it */
    int open_errno; /* why `fd` is -1 */
} pins[HELPER_COUNT];

struct result helper_path(enum helper_program helper, struct path *path, struct error *err)
{
    return path_beside_program(programs[helper].name, path, err);
}

struct result helpers_pin(struct error *err)
{
    struct path path;
    struct path self = {0};

    for (enum helper_program helper = 0; helper < HELPER_COUNT; helper++) {
        if (programs[helper].is_run_by_path || pins[helper].is_pinned)
            continue;
        TRY(helper_path(helper, &path, err));
        pins[helper].fd = open(path.text, O_RDONLY | O_CLOEXEC);
        pins[helper].open_errno = errno;
        pins[helper].is_pinned = true;
    }
    /* If our own file has gone since we were started, those may be of another version. */
    if (readlink("/proc/self/exe", self.text, sizeof self.text - 1) > 0 &&
        span_ends_with(span_of(self.text), SPAN(" (deleted)")))
        return error_set(err, "keyweir's files were replaced while it was starting; try again");
    return RESULT_OK;
}

bool helper_is_pinned(enum helper_program helper)
{
    return pins[helper].is_pinned;
}

/* Returns a new descriptor, or -1 with errno set. */
static int open_program(enum helper_program helper, const char *path)
{
    if (!pins[helper].is_pinned)
        return open(path, O_RDONLY | O_CLOEXEC);
    errno = pins[helper].open_errno;
    return pins[helper].fd < 0 ? -1 : fcntl(pins[helper].fd, F_DUPFD_CLOEXEC, 0);
}

struct result helper_open(enum helper_program helper, int *fd, struct error *err)
{
    struct path path;

    TRY(helper_path(helper, &path, err));
    *fd = open_program(helper, path.text);
    return *fd < 0 ? error_errno(err, "cannot read %s", path.text) : RESULT_OK;
}

static bool is_script(int fd)
{
    char start[2];

    return pread(fd, start, sizeof start, 0) == sizeof start &&
           span_is(span_bytes(start, sizeof start), "#!");
}

struct result helper_spawn(struct child *child, enum helper_program helper,
                           const struct spawn *spawn, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct spawn complete = *spawn;
    const char **argv = NULL;
    struct path path;

    TRY(helper_path(helper, &path, err));
    texts_add(&arena, &argv, path.text);
    TEXTS_FOREACH (argument, spawn->argv)
        texts_add(&arena, &argv, argument);
    if (arena.failed)
        return error_no_memory(err);

    AUTO_CLOSE int program = open_program(helper, path.text);

    if (program < 0)
        return error_errno(err, "cannot start %s", path.text);
    complete.argv = (char *const *)argv;
    /* A script's interpreter opens the script by its name, so a script is started by its path. */
    complete.program = is_script(program) ? NULL : &program;
    return child_start(child, &complete, err);
}

struct result helper_exec(enum helper_program helper, char **argv, struct error *err)
{
    static struct path path; /* argv[0] points to it */

    TRY(helper_path(helper, &path, err));
    argv[0] = path.text;
    execv(path.text, argv);
    return error_errno(err, "cannot start %s", path.text);
}

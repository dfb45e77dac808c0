#include "netd/links/wrap_mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/table.h"
#include "netd/links/wrap_plan.h"

#define EMPTY_FILE WRAP_FOLDER "/empty"
#define ADDITIONS WRAP_FOLDER "/added"

static struct result create(const char *path, struct span content, struct error *err)
{
    struct path folder;

    TRY(path_format(&folder, err, "%.*s", (int)(strrchr(path, '/') - path), path));
    TRY(folder_make(folder.text, 0755, err));

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    if (fd < 0 || result_failed(fd_write_all(fd, content)))
        return error_errno(err, "cannot write %s in the sandbox", path);
    return RESULT_OK;
}

static bool bind_read_only(const char *source, const char *target)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};

    return mount(source, target, NULL, MS_BIND | MS_REC, NULL) == 0 &&
           mount_setattr(AT_FDCWD, target, AT_RECURSIVE, &read_only, sizeof read_only) == 0;
}

static struct result replace(const char *path, const char *source, struct error *err)
{
    /* Such as a resolv.conf that is a link into /run. */
    if (access(path, F_OK) < 0)
        TRY(create(path, SPAN(""), err));
    return bind_read_only(source, path) ? RESULT_OK : error_errno(err, "cannot replace %s", path);
}

/* Lays the file over /etc/NAME, if the host has that folder. It only helps one browser to trust
 * the gate, so it is no reason not to start. */
static struct result add(const char *path, struct span content, struct table *done,
                         struct error *err)
{
    struct path base;
    struct path own;
    struct path options;

    TRY(path_format(&base, err, "%.*s", (int)(strchrnul(path + strlen("/etc/"), '/') - path),
                    path));
    if (access(base.text, F_OK) < 0)
        return RESULT_OK;
    TRY(path_format(&own, err, ADDITIONS "%s", path));
    TRY(create(own.text, content, err));
    TRY(path_format(&options, err, "lowerdir=" ADDITIONS "%s:%s", base.text, base.text));
    if (!table_get(done, span_of(base.text)))
        mount("overlay", base.text, "overlay", MS_RDONLY, options.text);
    return table_put(done, span_of(base.text), done);
}

/* A mount point cannot be renamed. Else the command could move a folder above the file aside, and
 * leave a file of its own where keyweir will look next. */
static struct result pin_ancestors(const char *path, struct table *done, struct error *err)
{
    struct path parent = {"/"};
    struct path folder;

    for (const char *slash = path; (slash = strchr(slash + 1, '/')); parent = folder) {
        TRY(path_format(&folder, err, "%.*s", (int)(slash - path), path));
        if (table_get(done, span_of(folder.text)) || access(parent.text, W_OK) < 0)
            continue;
        if (mount(folder.text, folder.text, NULL, MS_BIND | MS_REC, NULL) < 0)
            return error_errno(err, "cannot keep %s in its place", folder.text);
        if (result_failed(table_put(done, span_of(folder.text), done)))
            return error_no_memory(err);
    }
    return RESULT_OK;
}

static struct result cover(enum wrap_step step, const char *path, struct table *done,
                           struct error *err)
{
    struct stat status;

    /* Something above it is covered already. A device or pipe keeps nothing to hide. */
    if (stat(path, &status) < 0 || S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode))
        return RESULT_OK;
    TRY(pin_ancestors(path, done, err));
    if (step == WRAP_PROTECT      ? bind_read_only(path, path)
        : S_ISDIR(status.st_mode) ? mount("hidden", path, "tmpfs", MS_RDONLY, "mode=755") == 0
                                  : bind_read_only(EMPTY_FILE, path))
        return RESULT_OK;
    return error_errno(err, "cannot keep %s from the sandbox", path);
}

static struct result cover_system(struct error *err)
{
    /* Root's command is the host's root to these, and could have the kernel run a program. */
    static const char *const kernel_settings[] = {"/sys", "/proc/sysrq-trigger", "/proc/sys/kernel",
                                                  "/proc/sys/vm", "/proc/sys/fs"};

    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("run", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return error_errno(err, "cannot cover /run");
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err,
                           "cannot mount a /proc for the sandbox, which a container that masks "
                           "parts of its own prevents");
    for (size_t i = 0; i < COUNT_OF(kernel_settings) && geteuid() == 0; i++)
        if (!bind_read_only(kernel_settings[i], kernel_settings[i]) && errno != ENOENT)
            return error_errno(err, "cannot make %s read-only", kernel_settings[i]);
    return create(EMPTY_FILE, SPAN(""), err);
}

struct result wrap_mounts_apply(struct span plan, struct error *err)
{
    CLEANUP(table_forget) struct table done = {0};

    TRY(cover_system(err));
    for (struct cursor in = cursor_over(plan); in.rest.len;) {
        enum wrap_step step = cursor_u8(&in);
        const char *path = cursor_string(&in);
        struct span content = cursor_prefixed(&in, 4);

        if (in.failed)
            return error_set(err, "the plan for the sandbox's mounts is malformed");
        if (step == WRAP_VARIABLE)
            continue;
        TRY(step == WRAP_CREATE    ? create(path, content, err)
            : step == WRAP_REPLACE ? replace(path, content.data, err)
            : step == WRAP_ADD     ? add(path, content, &done, err)
                                   : cover(step, path, &done, err));
    }
    return RESULT_OK;
}

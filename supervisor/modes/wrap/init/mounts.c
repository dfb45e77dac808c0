#include "supervisor/modes/wrap/init/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/table.h"
#include "supervisor/modes/wrap/init/plan.h"

#define EMPTY_FILE WRAP_FOLDER "/empty"
#define EMPTY_FOLDER WRAP_FOLDER "/nothing"
#define BLOCKED_FILE WRAP_FOLDER "/blocked" /* a socket, which not even root can open */
#define PINS WRAP_FOLDER "/pins"
#define SHADOWS WRAP_FOLDER "/shadows"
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

static bool make_read_only(int folder, const char *path, unsigned flags)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};

    return mount_setattr(folder, path, flags, &read_only, sizeof read_only) == 0;
}

/* Read-only before it is attached, since that is how it reaches the command's namespace. */
static bool attach_read_only(const char *source, const char *target, unsigned flags)
{
    AUTO_CLOSE int tree =
        open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);

    return tree >= 0 && make_read_only(tree, "", AT_EMPTY_PATH | AT_RECURSIVE) &&
           move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH | flags) == 0;
}

static bool bind_read_only(const char *source, const char *target)
{
    return attach_read_only(source, target, MOVE_MOUNT_T_SYMLINKS);
}

static struct result replace(const char *path, const char *source, struct error *err)
{
    /* Such as a certificate store that is a link into /run. */
    if (path_within(path, "/run") && access(path, F_OK) < 0)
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

/* As a bind mount does, but neither path's last part is followed if it is a link. */
static bool bind_as_it_is(int folder, const char *source, const char *target)
{
    AUTO_CLOSE int tree = open_tree(
        folder, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);

    return tree >= 0 && move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

static struct result make_node(const char *path, mode_t mode, struct error *err)
{
    bool is_folder = S_ISDIR(mode);
    struct path parent;

    TRY(path_format(&parent, err, "%.*s", (int)(strrchr(path, '/') - path), path));
    TRY(folder_make(is_folder ? path : parent.text, 0755, err));
    if (!is_folder && mknod(path, mode, 0) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make %s in the sandbox", path);
    return RESULT_OK;
}

static struct result make_mount_point(const char *path, bool is_folder, struct error *err)
{
    return make_node(path, is_folder ? S_IFDIR : S_IFREG | 0644, err);
}

/* Linux lets nobody rename or remove what is a mount point anywhere in their namespace. A mount on
 * the path itself would split the file system there, and links and renames across it would fail
 * with EXDEV. So the mount goes on a second view of it, which that same mount hides. */
static struct result pin(const char *path, size_t number, struct error *err)
{
    struct stat status;
    struct path view;

    if (lstat(path, &status) < 0)
        return RESULT_OK;

    bool is_folder = S_ISDIR(status.st_mode);

    TRY(path_format(&view, err, PINS "/%zu", number));
    TRY(make_mount_point(view.text, is_folder, err));
    if (!bind_as_it_is(AT_FDCWD, path, view.text) ||
        !bind_as_it_is(AT_FDCWD, is_folder ? EMPTY_FOLDER : EMPTY_FILE, view.text))
        return error_errno(err, "cannot keep %s in its place", path);
    return RESULT_OK;
}

/* `beneath` is the folder as it was before its cover. */
static struct result bring_back(int beneath, const char *folder, struct span names,
                                struct error *err)
{
    for (struct cursor in = cursor_over(names); in.rest.len && !in.failed;) {
        const char *name = cursor_string(&in);
        struct stat status;
        struct path path;

        if (fstatat(beneath, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        TRY(path_format(&path, err, "%s/%s", folder, name));
        TRY(make_mount_point(path.text, S_ISDIR(status.st_mode), err));
        if (!bind_as_it_is(beneath, name, path.text))
            return error_errno(err, "cannot leave %s to the sandbox", path.text);
    }
    return RESULT_OK;
}

static struct result add_blocked(const char *folder, struct span names, struct error *err)
{
    for (struct cursor in = cursor_over(names); in.rest.len && !in.failed;) {
        struct path path;

        TRY(path_format(&path, err, "%s/%s", folder, cursor_string(&in)));
        TRY(make_node(path.text, S_IFSOCK, err));
    }
    return RESULT_OK;
}

static struct result cover_folder(enum wrap_step step, const char *path, mode_t mode,
                                  struct span staying, struct error *err)
{
    AUTO_CLOSE int beneath = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    unsigned long flags =
        MS_NOSUID | MS_NODEV | (step == WRAP_HIDE && !staying.len ? MS_RDONLY : 0);
    struct path options;

    TRY(path_format(&options, err, "mode=%o", step == WRAP_SHADOW ? mode & ALLPERMS : 0755));
    if (beneath < 0 ||
        (step == WRAP_PROTECT ? !bind_read_only(path, path)
                              : mount("hidden", path, "tmpfs", flags, options.text) < 0))
        return error_errno(err, "cannot keep %s from the sandbox", path);
    TRY(step == WRAP_BLOCK ? add_blocked(path, staying, err)
                           : bring_back(beneath, path, staying, err));
    if ((step == WRAP_HIDE || step == WRAP_BLOCK) && !make_read_only(AT_FDCWD, path, 0))
        return error_errno(err, "cannot make %s read-only", path);
    return RESULT_OK;
}

static struct result shadow_file(const char *path, size_t number, struct error *err)
{
    struct path own;

    TRY(path_format(&own, err, SHADOWS "/%zu", number));
    TRY(create(own.text, span_ends_with(span_of(path), SPAN(".json")) ? SPAN("{}\n") : SPAN(""),
               err));
    return bind_as_it_is(AT_FDCWD, own.text, path)
               ? RESULT_OK
               : error_errno(err, "cannot keep %s from the sandbox", path);
}

static struct result cover(enum wrap_step step, const char *path, struct span staying,
                           size_t number, struct error *err)
{
    struct stat status;

    /* Something above it is covered already. A device or pipe keeps nothing to hide. */
    if (stat(path, &status) < 0 || S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode))
        return RESULT_OK;
    if (S_ISDIR(status.st_mode))
        return cover_folder(step, path, status.st_mode, staying, err);
    if (step == WRAP_SHADOW)
        return shadow_file(path, number, err);

    const char *blank = step == WRAP_BLOCK ? BLOCKED_FILE : EMPTY_FILE;

    return bind_read_only(step == WRAP_PROTECT ? path : blank, path)
               ? RESULT_OK
               : error_errno(err, "cannot keep %s from the sandbox", path);
}

/* Read-only, since every cover shows the same ones. */
static struct result make_blanks(struct error *err)
{
    TRY(create(EMPTY_FILE, SPAN(""), err));
    TRY(folder_make(EMPTY_FOLDER, 0755, err));
    TRY(make_node(BLOCKED_FILE, S_IFSOCK, err));
    if (!bind_read_only(EMPTY_FILE, EMPTY_FILE) || !bind_read_only(BLOCKED_FILE, BLOCKED_FILE) ||
        !bind_read_only(EMPTY_FOLDER, EMPTY_FOLDER))
        return error_errno(err, "cannot prepare " WRAP_FOLDER);
    return RESULT_OK;
}

static struct result cover_system(struct error *err)
{
    /* Root's command is the host's root to these, and could have the kernel run a program. */
    static const char *const kernel_settings[] = {"/sys", "/proc/sysrq-trigger", "/proc/sys/kernel",
                                                  "/proc/sys/vm", "/proc/sys/fs"};

    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, "cannot keep the sandbox's mounts from the host");
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err,
                           "cannot mount a /proc for the sandbox, which a container that masks "
                           "parts of its own prevents");
    for (size_t i = 0; i < COUNT_OF(kernel_settings) && geteuid() == 0; i++)
        if (!bind_read_only(kernel_settings[i], kernel_settings[i]) && errno != ENOENT)
            return error_errno(err, "cannot make %s read-only", kernel_settings[i]);
    return RESULT_OK;
}

/* Lies in the plan. */
struct step {
    enum wrap_step kind;
    const char *path;
    struct span content;
    size_t number;
};

static struct result lay(const struct step *step, struct error *err)
{
    if (step->kind == WRAP_REPLACE_NAME)
        return attach_read_only(step->content.data, step->path, 0)
                   ? RESULT_OK
                   : error_errno(err, "cannot replace %s", step->path);
    return step->kind == WRAP_REPLACE
               ? replace(step->path, step->content.data, err)
               : cover(step->kind, step->path, step->content, step->number, err);
}

enum cover_state {
    COVER_HOLDS,
    COVER_LOST,
    COVER_HAS_NO_FILE,
};

static enum cover_state state_of(const struct step *step)
{
    int flags = AT_STATX_DONT_SYNC | (step->kind == WRAP_REPLACE_NAME ? AT_SYMLINK_NOFOLLOW : 0);
    struct statx status;

    if (statx(AT_FDCWD, step->path, flags, 0, &status) < 0)
        return COVER_HAS_NO_FILE;
    return status.stx_attributes & STATX_ATTR_MOUNT_ROOT ? COVER_HOLDS : COVER_LOST;
}

/* Those that lie under another cover need no watching. */
static void keep_visible(const struct buffer *laid, struct buffer *covers)
{
    const struct step *steps = (const struct step *)laid->data;

    for (size_t i = 0; i < laid->len / sizeof *steps; i++)
        if (state_of(&steps[i]) == COVER_HOLDS)
            buffer_add(covers, span_bytes(&steps[i], sizeof *steps));
}

struct result wrap_mounts_apply(struct span plan, struct buffer *covers, struct error *err)
{
    CLEANUP(table_forget) struct table done = {0};
    CLEANUP(buffer_free) struct buffer laid = {0};
    struct step step = {0};

    TRY(cover_system(err));
    for (struct cursor in = cursor_over(plan); in.rest.len; step.number++) {
        step.kind = cursor_u8(&in);
        step.path = cursor_string(&in);
        step.content = cursor_prefixed(&in, 4);
        if (in.failed)
            return error_set(err, "the plan for the sandbox's mounts is malformed");
        if (step.kind == WRAP_CREATE) {
            TRY(create(step.path, step.content, err));
        } else if (step.kind == WRAP_ADD) {
            TRY(add(step.path, step.content, &done, err));
        } else if (step.kind == WRAP_PIN) {
            TRY(pin(step.path, step.number, err));
        } else if (step.kind != WRAP_VARIABLE) {
            TRY(lay(&step, err));
            buffer_add(&laid, span_bytes(&step, sizeof step));
        }
        if (step.number == 0) /* /run is the sandbox's own from here on */
            TRY(make_blanks(err));
    }
    keep_visible(&laid, covers);
    if (laid.failed || covers->failed)
        return error_no_memory(err);
    /* So that later covers reach the command's namespace. Nothing comes back from there. */
    if (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
        return error_errno(err, "cannot share the sandbox's mounts with its command");
    return RESULT_OK;
}

/* With the later ones on that path, which the first would make seem to hold. A start-up file is
 * first made read-only, and then replaced by a copy without its keys. */
static struct result lay_again(const struct step *steps, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(steps[i].path, steps[0].path) == 0)
            TRY(lay(&steps[i], err));
    return RESULT_OK;
}

struct result wrap_mounts_restore(const struct buffer *covers, bool *lacks_file, struct error *err)
{
    const struct step *steps = (const struct step *)covers->data;
    size_t count = covers->len / sizeof *steps;

    *lacks_file = false;
    for (size_t i = 0; i < count; i++) {
        enum cover_state state = state_of(&steps[i]);

        *lacks_file |= state == COVER_HAS_NO_FILE;
        /* With ENOENT, it was replaced once more meanwhile. */
        if (state == COVER_LOST && result_failed(lay_again(&steps[i], count - i, err))) {
            if (errno != ENOENT)
                return RESULT_FAILED;
            *lacks_file = true;
        }
    }
    return RESULT_OK;
}

/* Carries out the plan's files and covers, in keyweir-wrap's mount namespace. */
#include "supervisor/modes/wrap/init/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/home_file.h"
#include "base/paths.h"
#include "base/table.h"
#include "supervisor/modes/wrap/init/plan.h"

#define OVERLAYS WRAP_FOLDER "/added"

static struct result create_file(const char *path, struct span content, struct error *err)
{
    struct path folder;

    TRY(path_format(&folder, err, "%.*s", (int)(strrchr(path, '/') - path), path));
    TRY(folder_make(folder.text, 0755, err));

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    if (fd < 0 || result_failed(fd_write_all(fd, content)))
        return error_errno(err, "cannot write %s in the sandbox", path);
    return RESULT_OK;
}

/* Adds the file to an overlay on /etc/NAME, if the host has that folder. The file only helps one
 * browser to trust the gate, so an overlay that cannot be mounted is no reason not to start. */
static struct result add_to_overlay(const char *path, struct span content, struct table *mounted,
                                    struct error *err)
{
    struct path base;
    struct path own;
    struct path options;

    TRY(path_format(&base, err, "%.*s", (int)(strchrnul(path + strlen("/etc/"), '/') - path),
                    path));
    if (access(base.text, F_OK) < 0)
        return RESULT_OK;
    TRY(path_format(&own, err, OVERLAYS "%s", path));
    TRY(create_file(own.text, content, err));
    TRY(path_format(&options, err, "lowerdir=" OVERLAYS "%s:%s", base.text, base.text));
    if (!table_get(mounted, span_of(base.text)))
        mount("overlay", base.text, "overlay", MS_RDONLY, options.text);
    return result_failed(table_put(mounted, span_of(base.text), mounted)) ? error_no_memory(err)
                                                                          : RESULT_OK;
}

static struct result create_files(struct nv_reader *plan, struct error *err)
{
    CLEANUP(table_forget) struct table overlays = {0};
    struct nv_reader file;

    for (struct nv_iterator files = nv_each(plan, WRAP_FILE); nv_next_list(&files, &file);)
        TRY(create_file(nv_text(&file, "path"), nv_bytes(&file, "content"), err));
    for (struct nv_iterator files = nv_each(plan, WRAP_OVERLAY_FILE); nv_next_list(&files, &file);)
        TRY(add_to_overlay(nv_text(&file, "path"), nv_bytes(&file, "content"), &overlays, err));
    return RESULT_OK;
}

static int open_target(const struct cover *cover)
{
    return open(cover->path, O_PATH | O_CLOEXEC | (cover->is_on_link ? O_NOFOLLOW : 0));
}

static struct result replace(struct cover_store *store, const struct cover *cover,
                             struct error *err)
{
    /* A certificate store may be a link into the host's /run, which the sandbox does not have. */
    if (path_within(cover->path, "/run") && access(cover->path, F_OK) < 0)
        TRY(create_file(cover->path, SPAN(""), err));

    AUTO_CLOSE int target = open_target(cover);

    if (target < 0 || result_failed(cover_lay(store, cover, target)))
        return error_errno(err, "cannot replace %s", cover->path);
    return RESULT_OK;
}

static struct result lay(struct cover_store *store, const struct cover *cover, struct error *err)
{
    struct stat status;

    if (cover->kind == COVER_REPLACE)
        return replace(store, cover, err);

    AUTO_CLOSE int target = open_target(cover);

    /* A folder above the path is covered already, or the user cannot reach the path either. */
    if (target < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP))
        return RESULT_OK;
    /* A device or a pipe has no content to hide. */
    if (target >= 0 && fstat(target, &status) == 0 &&
        (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode)))
        return RESULT_OK;
    if (target < 0 || result_failed(cover_lay(store, cover, target)))
        return error_errno(err, "cannot keep %s %s", cover->path,
                           cover->kind == COVER_PIN ? "in its place" : "from the sandbox");
    return RESULT_OK;
}

static struct result lay_all(struct wrap_mounts *mounts, struct nv_reader *plan, const char *field,
                             struct error *err)
{
    struct nv_reader encoded;

    for (struct nv_iterator covers = nv_each(plan, field); nv_next_list(&covers, &encoded);) {
        /* A copy, since the covers outlive the plan. */
        char *copy = arena_alloc(&mounts->arena, encoded.list.len);

        if (!copy)
            break;
        encoded.list.data = memcpy(copy, encoded.list.data, encoded.list.len);

        struct cover cover = cover_decode(&encoded, &mounts->arena);

        if (plan->failed)
            break;
        TRY(lay(&mounts->store, &cover, err));
        if (cover.kind != COVER_PIN)
            mounts->watched[mounts->watched_count++] = cover;
    }
    if (mounts->arena.failed)
        return error_no_memory(err);
    return plan->failed ? error_set(err, "the plan for the sandbox's mounts is malformed")
                        : RESULT_OK;
}

static struct result cover_system(struct cover_store *store, struct error *err)
{
    /* Root's command is the host's root to these, and could make the kernel run a program. */
    static const char *const kernel_settings[] = {
        "/sys", "/proc/sysrq-trigger", "/proc/sys/kernel", "/proc/sys/vm", "/proc/sys/fs", NULL};

    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, "cannot keep the sandbox's mounts from the host");
    /* The store lies between the host's /proc and the sandbox's. */
    TRY(cover_store_open(store, "/proc", err));
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err,
                           "cannot mount a /proc for the sandbox, which a container that masks "
                           "parts of its own prevents");
    TEXTS_FOREACH (path, geteuid() == 0 ? kernel_settings : NULL)
        TRY(lay(store, &(struct cover){.kind = COVER_READ_ONLY, .path = path}, err));
    return RESULT_OK;
}

enum cover_state {
    COVER_HOLDS,
    COVER_LOST,
    COVER_HAS_NO_FILE,
};

/* This runs every second, so it must not wait for the server of a network file system. */
static enum cover_state state_of(const struct cover *cover)
{
    int flags = AT_STATX_DONT_SYNC | (cover->is_on_link ? AT_SYMLINK_NOFOLLOW : 0);
    struct statx status;

    if (statx(AT_FDCWD, cover->path, flags, 0, &status) < 0)
        return COVER_HAS_NO_FILE;
    return status.stx_attributes & STATX_ATTR_MOUNT_ROOT ? COVER_HOLDS : COVER_LOST;
}

/* A cover that lies under another cover needs no watching. */
static void watch_only_visible_covers(struct wrap_mounts *mounts)
{
    size_t count = mounts->watched_count;

    mounts->watched_count = 0;
    for (size_t i = 0; i < count; i++)
        if (state_of(&mounts->watched[i]) == COVER_HOLDS)
            mounts->watched[mounts->watched_count++] = mounts->watched[i];
}

/* `folder` is a detached mount. */
static struct result attach_home(int folder, struct nv_reader *plan, struct error *err)
{
    TRY(folder_make(WRAP_HOME, 0755, err));
    if (move_mount(folder, "", AT_FDCWD, WRAP_HOME, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, "cannot mount " WRAP_HOME);
    /* The command starts all the same, so that the user can mend what an earlier one has left. */
    if (result_failed(home_files_write(nv_bytes(plan, WRAP_HOME_FILES), WRAP_HOME, err)))
        notice("the agent lacks some of its settings: %s", err->text);
    return RESULT_OK;
}

struct result wrap_mounts_apply(struct wrap_mounts *mounts, struct nv_reader *plan,
                                struct error *err)
{
    size_t count = nv_count(plan, WRAP_RUN_COVER) + nv_count(plan, WRAP_SYSTEM_COVER) +
                   nv_count(plan, WRAP_COVER);

    if (!(mounts->watched = arena_alloc(&mounts->arena, count * sizeof *mounts->watched)))
        return error_no_memory(err);
    TRY(cover_system(&mounts->store, err));

    /* It lies in the state folder, which is about to be hidden. */
    const char *home_path = nv_optional_text(plan, WRAP_HOME_FOLDER);
    AUTO_CLOSE int home =
        home_path ? open_tree(AT_FDCWD, home_path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC) : -1;

    if (home_path && home < 0)
        return error_errno(err, "cannot open %s", home_path);
    TRY(lay_all(mounts, plan, WRAP_RUN_COVER, err));
    TRY(create_files(plan, err));
    TRY(lay_all(mounts, plan, WRAP_SYSTEM_COVER, err));
    TRY(lay_all(mounts, plan, WRAP_COVER, err));
    /* After the covers, so that a link in it leads to nothing that the command could not write. */
    if (home_path)
        TRY(attach_home(home, plan, err));
    watch_only_visible_covers(mounts);
    /* So that later covers reach the command's namespace. No mount comes back from there. */
    if (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
        return error_errno(err, "cannot share the sandbox's mounts with its command");
    return RESULT_OK;
}

/* Also lays the later covers on the same path, which would seem to hold once the first is back. A
 * start-up file is first made read-only, and then replaced by a copy without its keys. */
static struct result lay_again(struct wrap_mounts *mounts, size_t first, struct error *err)
{
    for (size_t i = first; i < mounts->watched_count; i++)
        if (strcmp(mounts->watched[i].path, mounts->watched[first].path) == 0)
            TRY(lay(&mounts->store, &mounts->watched[i], err));
    return RESULT_OK;
}

struct result wrap_mounts_restore(struct wrap_mounts *mounts, bool *lacks_file, struct error *err)
{
    *lacks_file = false;
    for (size_t i = 0; i < mounts->watched_count; i++) {
        enum cover_state state = state_of(&mounts->watched[i]);

        *lacks_file |= state == COVER_HAS_NO_FILE;
        if (state == COVER_LOST && result_failed(lay_again(mounts, i, err))) {
            /* With ENOENT, the file was replaced once more meanwhile. */
            if (errno != ENOENT)
                return RESULT_FAILED;
            *lacks_file = true;
        }
    }
    return RESULT_OK;
}

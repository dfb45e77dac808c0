/* Lays covers. Each is a bind mount of the target itself, of another file, or of a new node in the
 * cover store. */
#include "base/cover.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

/* In the store. All covers share these, and so mount them read-only. */
#define EMPTY_FILE "empty-file"
#define EMPTY_FOLDER "empty-folder"
#define BLOCKED_FILE "blocked" /* a socket, which not even root can open */

enum {
    FILE_MODE = S_IFREG | 0644,
    FOLDER_MODE = S_IFDIR | 0755,
    /* Mount attributes: a bind mount with none added is as writable as its source. */
    AS_IT_IS = 0,
    READ_ONLY = MOUNT_ATTR_RDONLY,
};

/* A name in a folder. With the name "", it is what the descriptor itself refers to. */
struct mount_place {
    int fd;
    const char *name;
};

static struct mount_place itself(int fd)
{
    return (struct mount_place){.fd = fd, .name = ""};
}

static struct mount_place within(int folder, const char *name)
{
    return (struct mount_place){.fd = folder, .name = name};
}

/* Follows a link at the end of neither place. Returns the new mount's root, or -1.
 * The attributes are set before the mount is attached, because the mount propagates to a wrapped
 * command's namespace as it is at that moment. */
static int bind_and_open(struct mount_place source, struct mount_place target, unsigned attributes)
{
    struct mount_attr change = {.attr_set = attributes};
    AUTO_CLOSE int tree = open_tree(source.fd, source.name,
                                    AT_EMPTY_PATH | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW |
                                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) < 0 ||
        move_mount(tree, "", target.fd, target.name,
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return -1;
    return fd_move(&tree);
}

static struct result bind_mount(struct mount_place source, struct mount_place target,
                                unsigned attributes)
{
    AUTO_CLOSE int tree = bind_and_open(source, target, attributes);

    return result_from(tree >= 0);
}

/* Makes the folders above the node too. A node that exists already is left as it is. */
static struct result make_node(int folder, const char *name, mode_t mode)
{
    struct path parent;

    errno = ENAMETOOLONG;
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
        if (!span_to_string(span_bytes(name, (size_t)(slash - name)), parent.text,
                            sizeof parent.text) ||
            (mkdirat(folder, parent.text, FOLDER_MODE) < 0 && errno != EEXIST))
            return RESULT_FAILED;

    int made = S_ISDIR(mode) ? mkdirat(folder, name, mode) : mknodat(folder, name, mode, 0);

    return result_from(made == 0 || errno == EEXIST);
}

static struct result make_mount_point(int folder, const char *name, const struct stat *of)
{
    return make_node(folder, name, S_ISDIR(of->st_mode) ? FOLDER_MODE : FILE_MODE);
}

/* A new file or folder in the store, as the target is. Returns a descriptor for it, or -1. */
static int open_new_node(struct cover_store *store, const struct stat *target, int flags)
{
    struct number_text name = number_text(store->node_count++);

    if (result_failed(make_mount_point(store->root, name.text, target)))
        return -1;
    return openat(store->root, name.text, flags | O_CLOEXEC);
}

struct result cover_store_open(struct cover_store *store, const char *mount_point,
                               struct error *err)
{
    *store = (struct cover_store){.root = -1};
    if (mount("covers", mount_point, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0 ||
        (store->root = open(mount_point, O_PATH | O_CLOEXEC)) < 0 ||
        result_failed(make_node(store->root, EMPTY_FILE, FILE_MODE)) ||
        result_failed(make_node(store->root, EMPTY_FOLDER, FOLDER_MODE)) ||
        result_failed(make_node(store->root, BLOCKED_FILE, S_IFSOCK)) ||
        result_failed(
            bind_mount(within(store->root, EMPTY_FOLDER), itself(store->root), READ_ONLY)))
        return error_errno(err, "cannot prepare the covers of hidden files");
    return RESULT_OK;
}

/* Linux lets nobody rename or remove what is a mount point anywhere in their namespace. A mount on
 * the path itself would split the file system there, and links and renames across it would fail
 * with EXDEV. So we bind a second view of the path in the store, and mount over that view. */
static struct result pin(struct cover_store *store, int target, const struct stat *status)
{
    AUTO_CLOSE int mount_point = open_new_node(store, status, O_PATH);
    AUTO_CLOSE int view = bind_and_open(itself(target), itself(mount_point), AS_IT_IS);

    if (view < 0)
        return RESULT_FAILED;
    return bind_mount(within(store->root, S_ISDIR(status->st_mode) ? EMPTY_FOLDER : EMPTY_FILE),
                      itself(view), READ_ONLY);
}

static struct result shadow_file(struct cover_store *store, const char *path, int target,
                                 const struct stat *status)
{
    AUTO_CLOSE int shadow = open_new_node(store, status, O_WRONLY);

    if (shadow < 0)
        return RESULT_FAILED;
    /* Programs refuse an empty JSON file. */
    if (span_ends_with(span_of(path), SPAN(".json")))
        TRY(fd_write_all(shadow, SPAN("{}\n")));
    return bind_mount(itself(shadow), itself(target), AS_IT_IS);
}

/* `original` still leads to the folder beneath the cover. */
static struct result bind_kept_names(const struct cover *cover, int original, int covered)
{
    TEXTS_FOREACH (name, cover->names) {
        struct stat status;

        if (fstatat(original, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            TRY(bind_mount(within(original, name), within(covered, name), AS_IT_IS));
    }
    return RESULT_OK;
}

static struct result fill_folder(const struct cover *cover, int original, int folder)
{
    TEXTS_FOREACH (name, cover->names) {
        struct stat status;

        if (cover->kind == COVER_BLOCK)
            TRY(make_node(folder, name, S_IFSOCK));
        else if (fstatat(original, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            TRY(make_mount_point(folder, name, &status));
    }
    return RESULT_OK;
}

static struct result hide_folder(struct cover_store *store, const struct cover *cover, int target,
                                 const struct stat *status)
{
    bool is_shadow = cover->kind == COVER_SHADOW;
    AUTO_CLOSE int folder = open_new_node(store, status, O_RDONLY);

    if (folder < 0)
        return RESULT_FAILED;
    TRY(fill_folder(cover, target, folder));
    if (fchmod(folder, (is_shadow ? status->st_mode : FOLDER_MODE) & ALLPERMS) < 0)
        return RESULT_FAILED;

    AUTO_CLOSE int covered =
        bind_and_open(itself(folder), itself(target), is_shadow ? AS_IT_IS : READ_ONLY);

    if (covered < 0)
        return RESULT_FAILED;
    return cover->kind == COVER_BLOCK ? RESULT_OK : bind_kept_names(cover, target, covered);
}

static struct result make_read_only(const struct cover *cover, int target)
{
    AUTO_CLOSE int covered = bind_and_open(itself(target), itself(target), READ_ONLY);

    return covered < 0 ? RESULT_FAILED : bind_kept_names(cover, target, covered);
}

struct result cover_lay(struct cover_store *store, const struct cover *cover, int target)
{
    struct stat status;

    if (fstat(target, &status) < 0)
        return RESULT_FAILED;
    switch (cover->kind) {
    case COVER_READ_ONLY:
        return make_read_only(cover, target);
    case COVER_REPLACE:
        return bind_mount(within(AT_FDCWD, cover->source), itself(target), READ_ONLY);
    case COVER_PIN:
        return pin(store, target, &status);
    case COVER_HIDE:
    case COVER_SHADOW:
    case COVER_BLOCK:
        break;
    }
    if (S_ISDIR(status.st_mode))
        return hide_folder(store, cover, target, &status);
    if (cover->kind == COVER_SHADOW)
        return shadow_file(store, cover->path, target, &status);
    return bind_mount(within(store->root, cover->kind == COVER_BLOCK ? BLOCKED_FILE : EMPTY_FILE),
                      itself(target), READ_ONLY);
}

/* Makes the links and folders that reserve names, and removes them when the last command ends. */
#include "supervisor/modes/wrap/covers/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/text.h"

/* Beside each link's target, a link with this ending points back at the reserved path. */
#define RECORD_ENDING ".for"
#define LOCK_NAME ".lock"

enum {
    NAME_BYTES = 8,
    LOCK_TRIES_MAX = 100,
};

static bool is_unwritable(int cause)
{
    return cause == EACCES || cause == EPERM || cause == EROFS || cause == ENOENT ||
           cause == ENOTDIR;
}

static bool is_at(int fd, const char *path)
{
    struct stat opened;
    struct stat named;

    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino;
}

/* Under `sudo -E` the home folder is another user's. That user's shells and ssh must still be able
 * to use what root creates there. */
static void give_to_folders_owner(const char *path)
{
    AUTO_FREE char *copy = geteuid() == 0 ? strdup(path) : NULL;
    AUTO_CLOSE int folder = copy ? open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    struct stat status;

    /* With EINVAL, the owner has no ID in our user namespace. */
    if (folder >= 0 && fstat(folder, &status) == 0 && status.st_uid != 0 &&
        fchownat(folder, strrchr(path, '/') + 1, status.st_uid, status.st_gid,
                 AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != EINVAL && errno != ENOENT)
        notice("%s stays root's: %s", path, strerror(errno));
}

struct result reservations_open(struct reservations *reservations, const char *home,
                                struct error *err)
{
    const char *folder = reservations->folder.text;
    struct path path;

    TRY(path_format(&reservations->folder, err, "%s/" RESERVED_FOLDER, home));
    TRY(path_format(&path, err, "%s/" LOCK_NAME, folder));
    /* A command that is just ending may remove the folder or the lock at any point. */
    for (int i = 0; i < LOCK_TRIES_MAX; i++) {
        if (mkdir(folder, 0700) == 0) {
            give_to_folders_owner(folder);
        } else if (errno != EEXIST) {
            if (is_unwritable(errno))
                return RESULT_OK;
            break;
        }

        AUTO_CLOSE int lock = open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

        if (lock < 0 && errno == EROFS) /* an outer `wrap` holds the reservations */
            return RESULT_OK;
        if (lock < 0 ? errno != ENOENT : TEMP_FAILURE_RETRY(flock(lock, LOCK_SH)) < 0)
            break;
        if (lock >= 0 && is_at(lock, path.text)) {
            give_to_folders_owner(path.text);
            reservations->lock = fd_move(&lock);
            return RESULT_OK;
        }
    }
    return error_errno(err, "cannot use %s, which keeps the command from making start-up files",
                       folder);
}

struct result reserve(const struct reservations *reservations, const char *path, bool is_folder,
                      struct error *err)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct path target;
    struct path record;

    if (reservations->lock < 0)
        return RESULT_OK;
    /* A longer path gets a lower number, so a folder is released after its contents. */
    buffer_printf(&name, "%04zu-", PATH_MAX - strlen(path));
    if (!SHA256((const uint8_t *)path, strlen(path), digest))
        return error_no_memory(err);
    text_as_hex(&name, span_bytes(digest, NAME_BYTES));
    if (!*buffer_text(&name))
        return error_no_memory(err);
    TRY(path_format(&target, err, "%s/%s", reservations->folder.text, buffer_text(&name)));
    TRY(path_format(&record, err, "%s" RECORD_ENDING, target.text));
    if (symlink(path, record.text) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make %s", record.text);
    if ((is_folder ? mkdir(path, 0700) : symlink(target.text, path)) == 0)
        give_to_folders_owner(path);
    else if (errno != EEXIST && !is_unwritable(errno))
        return error_errno(err, "cannot keep the command from making %s", path);
    return RESULT_OK;
}

static bool read_link(const char *path, struct path *target)
{
    ssize_t len = readlink(path, target->text, sizeof target->text - 1);

    target->text[len > 0 ? len : 0] = '\0';
    return len > 0;
}

static void release(const char *record, const char *target)
{
    struct path path;
    struct path linked;

    if (!read_link(record, &path))
        return;
    if (!read_link(path.text, &linked) || strcmp(linked.text, target) != 0) {
        rmdir(path.text); /* this fails if the user has put anything there since */
    } else if (access(target, F_OK) == 0 ? rename(target, path.text) < 0 : unlink(path.text) < 0) {
        notice("%s stays a link to %s: %s", path.text, target, strerror(errno));
        return;
    }
    unlink(record);
}

void reservations_close(struct reservations *reservations)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *folder = reservations->folder.text;
    bool is_last = reservations->lock >= 0 && flock(reservations->lock, LOCK_EX | LOCK_NB) == 0;

    /* The last command releases every reservation, including those of a keyweir that was killed. */
    TEXTS_FOREACH (name, is_last ? folder_list(&arena, folder) : NULL)
        if (span_ends_with(span_of(name), SPAN(RECORD_ENDING)))
            release(arena_printf(&arena, "%s/%s", folder, name),
                    arena_printf(&arena, "%s/%.*s", folder,
                                 (int)(strlen(name) - strlen(RECORD_ENDING)), name));
    if (is_last)
        unlink(arena_printf(&arena, "%s/" LOCK_NAME, folder));
    fd_close(&reservations->lock);
    if (is_last)
        rmdir(folder);
}

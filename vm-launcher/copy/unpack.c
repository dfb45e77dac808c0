/* Checks a copy's steps, and writes them into the destination. Below the destination it works only
 * from a folder's descriptor and a single name, and follows no link. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/file.h"
#include "vm-launcher/copy/common.h"
#include "vm-launcher/copy/draft.h"

enum {
    BLOCK_SIZE = 4096,
    SHOWN_PATH_MAX = 600, /* leaves room for the cause in a message */
};

struct unpacking {
    struct copy_steps steps;
    struct copy *copy;
    struct error *err;
    uint64_t entry_count;
    struct buffer *path;   /* of the current entry, for messages */
    struct copy_step step; /* the latest */
};

/* What is kept of an entry's step while its content is written. */
struct checked_entry {
    bool ends_folder;
    mode_t mode;
    time_t modified;
    char name[NAME_MAX + 1];
};

static const struct copy_step *next_step(struct unpacking *unpacking)
{
    unpacking->steps.next(unpacking->steps.context, &unpacking->step);
    return &unpacking->step;
}

static struct result take_entry(struct unpacking *unpacking, struct checked_entry *entry)
{
    const struct copy_step *step = next_step(unpacking);

    *entry = (struct checked_entry){.ends_folder = step->kind == COPY_STEP_FOLDER_END};
    if (step->kind != COPY_STEP_ENTRY && !entry->ends_folder)
        return copy_error_unexpected(step, unpacking->err);
    if (!entry->ends_folder) {
        entry->mode = step->mode;
        entry->modified = step->modified;
        memcpy(entry->name, step->name, NAME_MAX);
    }
    if (++unpacking->entry_count > COPY_ENTRIES_MAX)
        return error_set(unpacking->err, "a copy has at most %d files and folders",
                         COPY_ENTRIES_MAX);
    return RESULT_OK;
}

/* For `name` in the folder `fd`, or without a `name` for `fd` itself. A failure is ignored: not
 * every file system has owners and times, and the content is what was asked for. */
static void set_time_and_owner(const struct copy *copy, int fd, const char *name,
                               const struct checked_entry *entry)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = entry->modified}};

    if (name)
        utimensat(fd, name, times, AT_SYMLINK_NOFOLLOW);
    else
        futimens(fd, times);
    if (copy->has_owner && fchownat(fd, name ? name : "", copy->user, copy->group,
                                    AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0)
        return;
}

/* A very long path is cut at its start. */
static const char *shown_path(const struct unpacking *unpacking)
{
    const char *path = buffer_text(unpacking->path);
    size_t len = strlen(path);

    return path + (len > SHOWN_PATH_MAX ? len - SHOWN_PATH_MAX : 0);
}

static void add_to_path(struct buffer *path, const char *name)
{
    buffer_printf(path, "%s%s", span_ends_with(buffer_span(path), SPAN("/")) ? "" : "/", name);
}

static struct result cannot_write(const struct unpacking *unpacking)
{
    return copy_error_on_path(unpacking->err, "write", shown_path(unpacking));
}

/* Only whole blocks of a hole take no room. The rest shares a block with data. */
static uint64_t room_for_hole(uint64_t start, uint64_t end)
{
    uint64_t first_block = (start + BLOCK_SIZE - 1) / BLOCK_SIZE;
    uint64_t end_block = end / BLOCK_SIZE;

    return end - start - (end_block > first_block ? end_block - first_block : 0) * BLOCK_SIZE;
}

static struct result put_bytes(struct unpacking *unpacking, int fd, struct span bytes)
{
    TRY(copy_take_room(unpacking->copy, bytes.len, unpacking->err));
    return result_failed(fd_write_all(fd, bytes)) ? cannot_write(unpacking) : RESULT_OK;
}

/* Only a regular file keeps holes. It is new or was truncated, so a hole reads as zeros. */
static struct result put_hole(struct unpacking *unpacking, int fd, uint64_t size)
{
    char *zeros = unpacking->step.bytes;
    struct stat status;

    TRY(copy_count_hole(unpacking->copy, size, unpacking->err));
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
        off_t end = lseek(fd, (off_t)size, SEEK_CUR);

        if (end < 0 || ftruncate(fd, end) < 0)
            return cannot_write(unpacking);
        return copy_take_room(unpacking->copy, room_for_hole((uint64_t)end - size, (uint64_t)end),
                              unpacking->err);
    }
    memset(zeros, 0, COPY_PIECE_MAX);
    for (size_t len; size; size -= len) {
        len = size < COPY_PIECE_MAX ? size : COPY_PIECE_MAX;
        TRY(put_bytes(unpacking, fd, span_bytes(zeros, len)));
    }
    return RESULT_OK;
}

static struct result take_content(struct unpacking *unpacking, int fd)
{
    unpacking->copy->files++;
    for (const struct copy_step *step; (step = next_step(unpacking))->kind != COPY_STEP_FILE_END;) {
        if (step->kind == COPY_STEP_HOLE) {
            TRY(put_hole(unpacking, fd, step->hole_size));
        } else if (step->kind == COPY_STEP_DATA) {
            copy_count(unpacking->copy, span_bytes(step->bytes, step->len));
            TRY(put_bytes(unpacking, fd, span_bytes(step->bytes, step->len)));
        } else {
            return copy_error_unexpected(step, unpacking->err);
        }
    }
    return RESULT_OK;
}

/* A copy that does not sync never waits for the disk. */
static struct result finish_writing(const struct unpacking *unpacking, int fd,
                                    enum copy_flush_depth depth)
{
    return copy_flush(fd, unpacking->copy->syncs ? depth : COPY_FLUSH_TO_FILE_SYSTEM)
               ? RESULT_OK
               : cannot_write(unpacking);
}

/* Where an entry goes. */
struct entry_place {
    int parent;
    const char *name;
    unsigned depth;
    bool follows_link; /* only the destination that the user named may be a link */
};

/* Overwrites the existing file in place, from `draft`, or straight from the stream if `draft` is
 * -1. */
static struct result overwrite(struct unpacking *unpacking, struct entry_place place, int draft,
                               const struct checked_entry *entry)
{
    AUTO_CLOSE int fd =
        openat(place.parent, place.name,
               O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC | (place.follows_link ? 0 : O_NOFOLLOW));
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return cannot_write(unpacking);
    /* The kernel drops the set-ID bits by itself, unless root writes. */
    if (S_ISREG(status.st_mode) && status.st_mode & (S_ISUID | S_ISGID))
        fchmod(fd, status.st_mode & ACCESSPERMS);
    if (draft < 0)
        TRY(take_content(unpacking, fd));
    else if (result_failed(fd_copy_sparse(draft, fd)))
        return cannot_write(unpacking);
    TRY(finish_writing(unpacking, fd, COPY_FLUSH_TO_DISK));
    if (S_ISREG(status.st_mode))
        set_time_and_owner(unpacking->copy, fd, NULL, entry);
    return RESULT_OK;
}

/* Within a folder the guest chooses the file. Writing to a device, or to a file with other names,
 * would change what lies outside the destination. */
static bool may_overwrite(const struct stat *old, struct entry_place place)
{
    return place.depth == 0 || !(S_ISBLK(old->st_mode) || S_ISCHR(old->st_mode) ||
                                 (S_ISREG(old->st_mode) && old->st_nlink > 1));
}

/* Whether a new file would lack the old file's other names, or its owner. */
static bool must_be_overwritten(const struct copy *copy, const struct stat *old, int draft)
{
    struct stat new;

    return old->st_nlink > 1 || (!copy->has_owner && fstat(draft, &new) == 0 &&
                                 (new.st_uid != old->st_uid || new.st_gid != old->st_gid));
}

/* Only the top name is synced here; those in a copied folder are synced with that folder. A folder
 * that is writable but unreadable cannot be synced. */
static struct result sync_name(const struct unpacking *unpacking, struct entry_place place)
{
    AUTO_CLOSE int folder = unpacking->copy->syncs && place.depth == 0
                                ? openat(place.parent, ".", O_RDONLY | O_CLOEXEC)
                                : -1;

    return folder < 0 ? RESULT_OK : finish_writing(unpacking, folder, COPY_FLUSH_TO_DISK);
}

static struct result unpack_file(struct unpacking *unpacking, struct entry_place place,
                                 const struct checked_entry *entry)
{
    CLEANUP(draft_close) struct draft draft = DRAFT_IN(place.parent);
    const struct copy *copy = unpacking->copy;
    struct stat old = {0};
    bool exists = fstatat(place.parent, place.name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    bool replaces_file = S_ISREG(old.st_mode);

    /* A device, a pipe, or a link that may be followed. */
    if (exists && !replaces_file && (!S_ISLNK(old.st_mode) || place.follows_link))
        return may_overwrite(&old, place)
                   ? overwrite(unpacking, place, -1, entry)
                   : error_set(unpacking->err,
                               "the device %s is in the way of a file; move it, or copy that file "
                               "alone",
                               shown_path(unpacking));
    if (replaces_file && faccessat(place.parent, place.name, W_OK, AT_EACCESS) < 0 &&
        errno != ETXTBSY)
        return cannot_write(unpacking);
    if (!draft_open_file(&draft, entry->mode & (ACCESSPERMS | S_ISVTX)))
        return replaces_file && may_overwrite(&old, place) && (errno == EACCES || errno == EROFS)
                   ? overwrite(unpacking, place, -1, entry)
                   : cannot_write(unpacking);
    if (replaces_file)
        fchmod(draft.fd, old.st_mode & (ACCESSPERMS | S_ISVTX));
    TRY(take_content(unpacking, draft.fd));
    if (replaces_file && may_overwrite(&old, place) && must_be_overwritten(copy, &old, draft.fd))
        return overwrite(unpacking, place, draft.fd, entry);
    /* New files in a folder are synced together, at the end. */
    TRY(finish_writing(unpacking, draft.fd,
                       exists || place.depth == 0 ? COPY_FLUSH_TO_DISK
                                                  : COPY_FLUSH_TO_FILE_SYSTEM));
    set_time_and_owner(copy, draft.fd, NULL, entry);
    if (draft_publish(&draft, place.name))
        return sync_name(unpacking, place);
    /* EBUSY means that the old file is a mount point, as a volume of one file is. */
    return replaces_file && errno == EBUSY ? overwrite(unpacking, place, draft.fd, entry)
                                           : cannot_write(unpacking);
}

static struct result unpack_link(struct unpacking *unpacking, struct entry_place place,
                                 const struct checked_entry *entry)
{
    CLEANUP(draft_close) struct draft draft = DRAFT_IN(place.parent);
    char target[PATH_MAX];

    /* A target that is too long, or has a NUL, becomes empty, which the kernel refuses. */
    span_to_string(span_bytes(unpacking->step.bytes, unpacking->step.len), target, sizeof target);
    if (draft_make_link(&draft, target)) {
        set_time_and_owner(unpacking->copy, place.parent, draft.name, entry);
        if (draft_publish(&draft, place.name))
            return RESULT_OK;
    }
    return error_errno(unpacking->err, "cannot make the link %s", shown_path(unpacking));
}

static struct result unpack(struct unpacking *unpacking, struct entry_place place,
                            const struct checked_entry *entry);

static bool is_single_name(const char *name)
{
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static struct result unpack_entries(struct unpacking *unpacking, int folder, unsigned depth)
{
    struct checked_entry entry;
    const size_t folder_len = unpacking->path->len;

    for (;;) {
        TRY(take_entry(unpacking, &entry));
        if (entry.ends_folder)
            return RESULT_OK;
        if (depth > COPY_DEPTH_MAX || !is_single_name(entry.name))
            return error_set(unpacking->err,
                             "refused '%s': a copy has plain names, at most %d folders deep",
                             entry.name, COPY_DEPTH_MAX);
        add_to_path(unpacking->path, entry.name);
        TRY(unpack(unpacking,
                   (struct entry_place){.parent = folder, .name = entry.name, .depth = depth},
                   &entry));
        unpacking->path->len = folder_len;
    }
}

/* A new folder is writable by its owner until it is filled. The umask stays applied, except to a
 * sticky folder, which is meant to be shared. */
static void restrict_folder(int fd, mode_t wanted)
{
    struct stat status;

    if (wanted & S_ISVTX)
        fchmod(fd, wanted & (ACCESSPERMS | S_ISVTX));
    else if (~wanted & S_IRWXU && fstat(fd, &status) == 0)
        fchmod(fd, status.st_mode & ALLPERMS & (wanted | ~(mode_t)S_IRWXU));
}

static struct result unpack_folder(struct unpacking *unpacking, struct entry_place place,
                                   const struct checked_entry *entry)
{
    bool is_new =
        mkdirat(place.parent, place.name, (entry->mode & (ACCESSPERMS | S_ISVTX)) | S_IRWXU) == 0;

    if (!is_new && errno != EEXIST)
        return error_errno(unpacking->err, "cannot make the folder %s", shown_path(unpacking));

    AUTO_CLOSE int fd = openat(place.parent, place.name,
                               (is_new ? O_RDONLY : O_PATH) | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 && errno != ENOTDIR && errno != ELOOP)
        return error_errno(unpacking->err, "cannot open the folder %s", shown_path(unpacking));
    if (fd < 0)
        return error_set(unpacking->err, "a file or link %s is in the way of a folder; move it",
                         shown_path(unpacking));

    /* syncfs() reports only the failures after its descriptor was opened, so open it now. */
    AUTO_CLOSE int to_sync =
        unpacking->copy->syncs && place.depth == 0 ? openat(fd, ".", O_RDONLY | O_CLOEXEC) : -1;

    TRY(unpack_entries(unpacking, fd, place.depth + 1));
    if (is_new) {
        set_time_and_owner(unpacking->copy, fd, NULL, entry);
        restrict_folder(fd, entry->mode);
    }
    return to_sync >= 0 && syncfs(to_sync) < 0 ? cannot_write(unpacking) : RESULT_OK;
}

static struct result unpack(struct unpacking *unpacking, struct entry_place place,
                            const struct checked_entry *entry)
{
    if (S_ISDIR(entry->mode))
        return unpack_folder(unpacking, place, entry);
    if (S_ISREG(entry->mode))
        return unpack_file(unpacking, place, entry);
    if (S_ISLNK(entry->mode) && place.depth)
        return unpack_link(unpacking, place, entry);
    return error_set(unpacking->err, "refused '%s', which is neither a file nor a folder",
                     shown_path(unpacking));
}

struct result copy_unpack(struct copy_steps steps, const char *destination, const char *name,
                          struct copy *copy, struct error *err)
{
    AUTO_CLOSE int parent = open(destination, O_PATH | O_DIRECTORY | O_CLOEXEC |
                                                  (copy->follows_no_link ? O_NOFOLLOW : 0));
    AUTO_FREE char *above = strdup(destination);
    AUTO_FREE char *last = strdup(destination);
    CLEANUP(buffer_free) struct buffer path = {0};
    struct unpacking unpacking = {.steps = steps, .copy = copy, .err = err, .path = &path};
    struct checked_entry entry;

    if (!above || !last)
        return error_no_memory(err);
    TRY(take_entry(&unpacking, &entry));

    bool is_named_itself = parent < 0;

    if (is_named_itself) {
        name = basename(last);
        parent = open(dirname(above), O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (parent < 0 && errno != ENOENT)
            return error_errno(err, "cannot copy to %s", destination);
        if (parent < 0 || (span_ends_with(span_of(destination), SPAN("/")) && !S_ISDIR(entry.mode)))
            return error_set(err, "cannot copy to %s: its folder does not exist", destination);
    }
    if (!*name)
        return error_with_code(err, ERROR_IS_A_FOLDER, "%s is a folder; name a file in it",
                               destination);
    buffer_printf(&path, "%s", destination);
    if (!is_named_itself)
        add_to_path(&path, name);
    return unpack(&unpacking,
                  (struct entry_place){.parent = parent,
                                       .name = name,
                                       .follows_link = is_named_itself && !copy->follows_no_link},
                  &entry);
}

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "vm-launcher/copy/copy.h"
#include "vm-launcher/copy/draft.h"

DEFINE_OWNED(FILE, fclose)

enum {
    BLOCK_SIZE = 4096,
    SHOWN_PATH_MAX = 600, /* leaves room for the cause in a message */
};

struct unpacking {
    FILE *in;
    struct copy *copy;
    struct error *err;
    uint64_t entry_count;
    uint64_t room_taken;
    struct buffer *path; /* of the entry in hand, for messages */
    char piece[COPY_PIECE_MAX];
};

static struct result take(struct unpacking *unpacking, void *to, size_t len, size_t max)
{
    if (len > max)
        return error_set(unpacking->err, "what arrived is not a copy");
    return fread(to, 1, len, unpacking->in) == len
               ? RESULT_OK
               : error_set(unpacking->err, "the copy was cut short");
}

/* `hole` is 0 for a piece of data. */
static struct result take_piece(struct unpacking *unpacking, struct span *piece, uint64_t *hole)
{
    uint32_t len;

    *hole = 0;
    TRY(take(unpacking, &len, sizeof len, sizeof len));
    *piece = span_bytes(unpacking->piece, len == COPY_HOLE ? 0 : len);
    return len == COPY_HOLE ? take(unpacking, hole, sizeof *hole, sizeof *hole)
                            : take(unpacking, unpacking->piece, len, sizeof unpacking->piece);
}

static struct result take_entry(struct unpacking *unpacking, struct copy_entry *entry,
                                char name[NAME_MAX + 1])
{
    TRY(take(unpacking, entry, sizeof *entry, sizeof *entry));
    TRY(take(unpacking, name, entry->name_len, NAME_MAX));
    name[entry->name_len] = '\0';
    if (++unpacking->entry_count > COPY_ENTRIES_MAX)
        return error_set(unpacking->err, "a copy has at most %d files and folders",
                         COPY_ENTRIES_MAX);
    return RESULT_OK;
}

/* Not every file system has owners, modes and times, and the content is what was asked for. Without
 * a `name`, this is for `fd` itself. */
static void adopt(const struct copy *copy, int fd, const char *name, const struct copy_entry *entry)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {entry->modified}};

    if (name)
        utimensat(fd, name, times, AT_SYMLINK_NOFOLLOW);
    else
        futimens(fd, times);
    if (copy->has_owner && fchownat(fd, name ? name : "", copy->user, copy->group,
                                    AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0)
        return;
}

/* Of a very long path, its end. */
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
    return error_errno(unpacking->err, "cannot write %s", shown_path(unpacking));
}

static struct result take_room(struct unpacking *unpacking, uint64_t size)
{
    uint64_t max = unpacking->copy->bytes_max;

    if ((unpacking->room_taken += size) > max && max)
        return error_set(unpacking->err, "the copy is over %s, more than the guest can hold",
                         size_text(max).text);
    return RESULT_OK;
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
    TRY(take_room(unpacking, bytes.len));
    return result_failed(fd_write_all(fd, bytes)) ? cannot_write(unpacking) : RESULT_OK;
}

static struct result put_hole(struct unpacking *unpacking, int fd, uint64_t size, bool is_own_file)
{
    TRY(copy_count_hole(unpacking->copy, size, unpacking->err));
    if (is_own_file) {
        off_t end = lseek(fd, (off_t)size, SEEK_CUR);

        if (end < 0 || ftruncate(fd, end) < 0)
            return cannot_write(unpacking);
        return take_room(unpacking, room_for_hole((uint64_t)end - size, (uint64_t)end));
    }
    memset(unpacking->piece, 0, sizeof unpacking->piece);
    for (size_t len; size; size -= len) {
        len = size < sizeof unpacking->piece ? size : sizeof unpacking->piece;
        TRY(put_bytes(unpacking, fd, span_bytes(unpacking->piece, len)));
    }
    return RESULT_OK;
}

/* Holes stay holes only in a regular file that we have emptied, which is `is_own_file`. */
static struct result take_content(struct unpacking *unpacking, int fd, bool is_own_file)
{
    struct span piece;
    uint64_t hole;

    unpacking->copy->files++;
    do {
        TRY(take_piece(unpacking, &piece, &hole));
        copy_count(unpacking->copy, piece);
        TRY(hole ? put_hole(unpacking, fd, hole, is_own_file) : put_bytes(unpacking, fd, piece));
    } while (piece.len || hole);
    return RESULT_OK;
}

/* NFS and volumes report some failures only to close(). EINVAL is a pipe's answer to fsync(). */
static struct result finish_writing(const struct unpacking *unpacking, int fd, bool syncs)
{
    if ((syncs && fsync(fd) < 0 && errno != EINVAL) || close(dup(fd)) < 0)
        return cannot_write(unpacking);
    return RESULT_OK;
}

/* Where an entry goes. */
struct place {
    int parent;
    const char *name;
    unsigned depth;
    bool follows_link; /* only the destination that the user named may be a link */
};

/* Writes into what is there, from `draft` or, if that is -1, straight from the stream. */
static struct result overwrite(struct unpacking *unpacking, struct place place, int draft,
                               const struct copy_entry *entry)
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
        TRY(take_content(unpacking, fd, S_ISREG(status.st_mode)));
    else if (result_failed(fd_copy_sparse(draft, fd)))
        return cannot_write(unpacking);
    TRY(finish_writing(unpacking, fd, unpacking->copy->syncs));
    if (S_ISREG(status.st_mode))
        adopt(unpacking->copy, fd, NULL, entry);
    return RESULT_OK;
}

/* Within a folder the guest chooses the file. Writing to a device, or to a file with other names,
 * would change what lies outside the destination. */
static bool may_overwrite(const struct stat *old, struct place place)
{
    return place.depth == 0 || !(S_ISBLK(old->st_mode) || S_ISCHR(old->st_mode) ||
                                 (S_ISREG(old->st_mode) && old->st_nlink > 1));
}

/* A new file in its place would lack the old one's other names, or its owner. */
static bool must_stay(const struct copy *copy, const struct stat *old, int draft)
{
    struct stat new;

    return old->st_nlink > 1 || (!copy->has_owner && fstat(draft, &new) == 0 &&
                                 (new.st_uid != old->st_uid || new.st_gid != old->st_gid));
}

/* The names in a copied folder are synced with that. A folder may be writable and unreadable. */
static struct result sync_name(const struct unpacking *unpacking, struct place place)
{
    AUTO_CLOSE int folder = unpacking->copy->syncs && place.depth == 0
                                ? openat(place.parent, ".", O_RDONLY | O_CLOEXEC)
                                : -1;

    return folder < 0 ? RESULT_OK : finish_writing(unpacking, folder, true);
}

static struct result unpack_file(struct unpacking *unpacking, struct place place,
                                 const struct copy_entry *entry)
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
    TRY(take_content(unpacking, draft.fd, true));
    if (replaces_file && may_overwrite(&old, place) && must_stay(copy, &old, draft.fd))
        return overwrite(unpacking, place, draft.fd, entry);
    /* New files in a folder are synced together, at the end. */
    TRY(finish_writing(unpacking, draft.fd, copy->syncs && (exists || place.depth == 0)));
    adopt(copy, draft.fd, NULL, entry);
    if (draft_publish(&draft, place.name))
        return sync_name(unpacking, place);
    /* It is a mount point, as a volume of one file is. */
    return replaces_file && errno == EBUSY ? overwrite(unpacking, place, draft.fd, entry)
                                           : cannot_write(unpacking);
}

static struct result unpack_link(struct unpacking *unpacking, struct place place,
                                 const struct copy_entry *entry)
{
    CLEANUP(draft_close) struct draft draft = DRAFT_IN(place.parent);
    char target[PATH_MAX];
    struct span piece;
    uint64_t unused;

    TRY(take_piece(unpacking, &piece, &unused));
    span_to_string(piece, target, sizeof target);
    TRY(take_piece(unpacking, &piece, &unused));
    if (draft_make_link(&draft, target)) {
        adopt(unpacking->copy, place.parent, draft.name, entry);
        if (draft_publish(&draft, place.name))
            return RESULT_OK;
    }
    return error_errno(unpacking->err, "cannot make the link %s", shown_path(unpacking));
}

static struct result unpack(struct unpacking *unpacking, struct place place,
                            const struct copy_entry *entry);

static struct result unpack_entries(struct unpacking *unpacking, int folder, unsigned depth)
{
    char name[NAME_MAX + 1];
    struct copy_entry entry;
    const size_t folder_len = unpacking->path->len;

    for (;;) {
        TRY(take_entry(unpacking, &entry, name));
        if (entry.mode == 0)
            return RESULT_OK;
        if (depth > COPY_DEPTH_MAX || strchr(name, '/') || !*name || strcmp(name, ".") == 0 ||
            strcmp(name, "..") == 0)
            return error_set(unpacking->err,
                             "refused '%s': a copy has plain names, at most %d folders deep", name,
                             COPY_DEPTH_MAX);
        add_to_path(unpacking->path, name);
        TRY(unpack(unpacking, (struct place){folder, name, depth}, &entry));
        unpacking->path->len = folder_len;
    }
}

/* It was made open to its owner, to be filled. The umask stays applied, unless the folder is
 * sticky: such a one is there to be shared. */
static void restrict_folder(int fd, mode_t wanted)
{
    struct stat status;

    if (wanted & S_ISVTX)
        fchmod(fd, wanted & (ACCESSPERMS | S_ISVTX));
    else if (~wanted & S_IRWXU && fstat(fd, &status) == 0)
        fchmod(fd, status.st_mode & ALLPERMS & (wanted | ~(mode_t)S_IRWXU));
}

static struct result unpack_folder(struct unpacking *unpacking, struct place place,
                                   const struct copy_entry *entry)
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

    /* Opened first, to hear of each failure from here on. A folder may be writable and unreadable.
     */
    AUTO_CLOSE int to_sync =
        unpacking->copy->syncs && place.depth == 0 ? openat(fd, ".", O_RDONLY | O_CLOEXEC) : -1;

    TRY(unpack_entries(unpacking, fd, place.depth + 1));
    if (is_new) {
        adopt(unpacking->copy, fd, NULL, entry);
        restrict_folder(fd, entry->mode);
    }
    return to_sync >= 0 && syncfs(to_sync) < 0 ? cannot_write(unpacking) : RESULT_OK;
}

static struct result unpack(struct unpacking *unpacking, struct place place,
                            const struct copy_entry *entry)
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

struct result copy_unpack(int stream, const char *destination, const char *name, struct copy *copy,
                          struct error *err)
{
    OWNED(fclose) FILE *in = fdopen(stream, "r");
    AUTO_CLOSE int parent = open(destination, O_PATH | O_DIRECTORY | O_CLOEXEC |
                                                  (copy->follows_no_link ? O_NOFOLLOW : 0));
    AUTO_FREE char *above = strdup(destination);
    AUTO_FREE char *last = strdup(destination);
    CLEANUP(buffer_free) struct buffer path = {0};
    struct unpacking unpacking = {in, copy, err, .path = &path};
    char unused[NAME_MAX + 1];
    struct copy_entry entry;

    if (!in || !above || !last)
        return error_no_memory(err);
    TRY(take_entry(&unpacking, &entry, unused));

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
        return error_set(err, "%s is a folder; name a file in it", destination);
    buffer_printf(&path, "%s", destination);
    if (!is_named_itself)
        add_to_path(&path, name);
    return unpack(&unpacking,
                  (struct place){parent, name, 0, is_named_itself && !copy->follows_no_link},
                  &entry);
}

struct result copy_unpack_content(int stream, int to, struct copy *copy, struct error *err)
{
    OWNED(fclose) FILE *in = fdopen(stream, "r");
    CLEANUP(buffer_free) struct buffer path = {0};
    struct unpacking unpacking = {in, copy, err, .path = &path};
    char unused[NAME_MAX + 1];
    struct copy_entry entry;

    if (!in)
        return error_no_memory(err);
    TRY(take_entry(&unpacking, &entry, unused));
    if (!S_ISREG(entry.mode))
        return error_set(err, "that is a folder; only a file can be copied as a stream");
    buffer_printf(&path, "standard output");
    TRY(take_content(&unpacking, to, false));
    return finish_writing(&unpacking, to, copy->syncs);
}

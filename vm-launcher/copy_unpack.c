#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "vm-launcher/copy.h"

DEFINE_OWNED(FILE, fclose)

struct unpacking {
    FILE *in;
    struct copy *copy;
    struct error *err;
    uint64_t entry_count;
    char draft[32]; /* the name that a file has until it is whole */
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

static struct result take_piece(struct unpacking *unpacking, struct span *piece)
{
    uint32_t len;

    TRY(take(unpacking, &len, sizeof len, sizeof len));
    *piece = span_bytes(unpacking->piece, len);
    return take(unpacking, unpacking->piece, len, sizeof unpacking->piece);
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

/* Not every file system has owners, modes and times, and the content is what was asked for. */
static void adopt(const struct copy *copy, int parent, const char *name,
                  const struct copy_entry *entry)
{
    utimensat(parent, name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {entry->modified}},
              AT_SYMLINK_NOFOLLOW);
    if (copy->has_owner && fchownat(parent, name, copy->user, copy->group, AT_SYMLINK_NOFOLLOW) < 0)
        return;
}

static struct result take_content(struct unpacking *unpacking, int fd, const char *name)
{
    struct copy *copy = unpacking->copy;
    struct span piece;

    copy->files++;
    do {
        TRY(take_piece(unpacking, &piece));
        if ((copy->bytes += piece.len) > copy->bytes_max && copy->bytes_max)
            return error_set(unpacking->err, "the copy is over %s, more than the guest can hold",
                             size_text(copy->bytes_max).text);
        if (copy->note)
            copy->note(piece, copy->context);
        if (result_failed(fd_write_all(fd, piece)))
            return error_errno(unpacking->err, "cannot write %s", name);
    } while (piece.len);
    return RESULT_OK;
}

static struct result draft_file(struct unpacking *unpacking, int parent, const char *name,
                                mode_t mode)
{
    AUTO_CLOSE int fd = openat(parent, unpacking->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               mode & ACCESSPERMS);
    struct stat replaced;

    if (fstatat(parent, name, &replaced, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(replaced.st_mode))
        fchmod(fd, replaced.st_mode & ACCESSPERMS);
    return fd < 0 ? error_errno(unpacking->err, "cannot write %s", name)
                  : take_content(unpacking, fd, name);
}

static struct result draft_link(struct unpacking *unpacking, int parent, const char *name)
{
    char target[PATH_MAX];
    struct span piece;

    TRY(take_piece(unpacking, &piece));
    span_to_string(piece, target, sizeof target);
    TRY(take_piece(unpacking, &piece));
    return symlinkat(target, parent, unpacking->draft) == 0
               ? RESULT_OK
               : error_errno(unpacking->err, "cannot make the link %s", name);
}

static struct result unpack(struct unpacking *unpacking, int parent, const char *name,
                            const struct copy_entry *entry, unsigned depth);

static struct result unpack_folder(struct unpacking *unpacking, int parent, const char *name,
                                   const struct copy_entry *entry, unsigned depth)
{
    bool is_new = mkdirat(parent, name, (entry->mode & ACCESSPERMS) | S_IRWXU) == 0;

    if (!is_new && errno != EEXIST)
        return error_errno(unpacking->err, "cannot make the folder %s", name);

    AUTO_CLOSE int fd = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    char inner_name[NAME_MAX + 1];
    struct copy_entry inner;

    if (fd < 0)
        return error_set(unpacking->err, "a file or link %s is in the way of a folder; move it",
                         name);
    for (;;) {
        TRY(take_entry(unpacking, &inner, inner_name));
        if (inner.mode == 0)
            break;
        if (depth == COPY_DEPTH_MAX || strchr(inner_name, '/') || !*inner_name ||
            strcmp(inner_name, ".") == 0 || strcmp(inner_name, "..") == 0)
            return error_set(unpacking->err,
                             "refused '%s': a copy has plain names, at most %d folders deep",
                             inner_name, COPY_DEPTH_MAX);
        TRY(unpack(unpacking, fd, inner_name, &inner, depth + 1));
    }
    if (is_new)
        adopt(unpacking->copy, parent, name, entry);
    return RESULT_OK;
}

static struct result unpack(struct unpacking *unpacking, int parent, const char *name,
                            const struct copy_entry *entry, unsigned depth)
{
    if (S_ISDIR(entry->mode))
        return unpack_folder(unpacking, parent, name, entry, depth);

    struct result result =
        S_ISREG(entry->mode) ? draft_file(unpacking, parent, name, entry->mode)
        : S_ISLNK(entry->mode) && depth
            ? draft_link(unpacking, parent, name)
            : error_set(unpacking->err, "refused '%s', which is neither a file nor a folder", name);

    if (!result_failed(result)) {
        adopt(unpacking->copy, parent, unpacking->draft, entry);
        if (renameat(parent, unpacking->draft, parent, name) == 0)
            return RESULT_OK;
        error_errno(unpacking->err, "cannot write %s", name);
    }
    unlinkat(parent, unpacking->draft, 0);
    return RESULT_FAILED;
}

struct result copy_unpack(int stream, const char *destination, const char *name, struct copy *copy,
                          struct error *err)
{
    OWNED(fclose) FILE *in = fdopen(stream, "r");
    AUTO_CLOSE int parent = open(destination, O_PATH | O_DIRECTORY | O_CLOEXEC |
                                                  (copy->follows_no_link ? O_NOFOLLOW : 0));
    AUTO_FREE char *above = strdup(destination);
    AUTO_FREE char *last = strdup(destination);
    struct unpacking unpacking = {in, copy, err};
    char unused[NAME_MAX + 1];
    struct copy_entry entry;

    if (!in || !above || !last)
        return error_no_memory(err);
    snprintf(unpacking.draft, sizeof unpacking.draft, ".keyweir-cp-%d", getpid());
    TRY(take_entry(&unpacking, &entry, unused));
    if (parent < 0) {
        name = basename(last);
        parent = open(dirname(above), O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (parent < 0 || (span_ends_with(span_of(destination), SPAN("/")) && !S_ISDIR(entry.mode)))
            return error_set(err, "cannot copy to %s: its folder does not exist", destination);
    }
    if (!*name)
        return error_set(err, "%s is a folder; name a file in it", destination);
    return unpack(&unpacking, parent, name, &entry, 0);
}

struct result copy_unpack_content(int stream, int to, struct copy *copy, struct error *err)
{
    OWNED(fclose) FILE *in = fdopen(stream, "r");
    struct unpacking unpacking = {in, copy, err};
    char unused[NAME_MAX + 1];
    struct copy_entry entry;

    if (!in)
        return error_no_memory(err);
    TRY(take_entry(&unpacking, &entry, unused));
    return S_ISREG(entry.mode)
               ? take_content(&unpacking, to, "standard output")
               : error_set(err, "that is a folder; only a file can be copied as a stream");
}

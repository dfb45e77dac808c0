/* Reads a file or a folder, and writes it as a stream. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "vm-launcher/copy/common.h"

DEFINE_OWNED(FILE, fclose)

struct packing {
    FILE *out;
    struct copy *copy;
    struct error *err;
    char piece[COPY_PIECE_MAX];
};

static struct result put_piece(struct packing *packing, size_t len)
{
    fwrite(&(uint32_t){(uint32_t)len}, sizeof(uint32_t), 1, packing->out);
    fwrite(packing->piece, 1, len, packing->out);
    return ferror(packing->out) ? copy_error_broken_off(packing->err) : RESULT_OK;
}

static bool has_holes(const struct stat *status)
{
    return status->st_blocks * S_BLKSIZE < status->st_size;
}

/* Sends the hole at the file's position, if there is one, and tells how much data follows it. */
static struct result skip_hole(struct packing *packing, int fd, const char *name, size_t *data_len)
{
    off_t at = lseek(fd, 0, SEEK_CUR);
    off_t data = lseek(fd, at, SEEK_DATA);

    if (data < 0 && errno == ENXIO)
        data = lseek(fd, 0, SEEK_END);
    *data_len = SIZE_MAX;
    if (at < 0 || data < 0) /* the file system does not report holes */
        return RESULT_OK;

    off_t end = lseek(fd, data, SEEK_HOLE);

    if (end > data)
        *data_len = (size_t)(end - data);
    if (lseek(fd, data, SEEK_SET) < 0)
        return error_errno(packing->err, "cannot read %s", name);
    if (data <= at)
        return RESULT_OK;
    fwrite(&(uint32_t){COPY_HOLE}, sizeof(uint32_t), 1, packing->out);
    fwrite(&(uint64_t){(uint64_t)(data - at)}, sizeof(uint64_t), 1, packing->out);
    return copy_count_hole(packing->copy, (uint64_t)(data - at), packing->err);
}

static struct result pack_file(struct packing *packing, int fd, const char *name,
                               const struct stat *status)
{
    size_t data_len = has_holes(status) ? 0 : SIZE_MAX;

    packing->copy->files++;
    for (ssize_t len = 1; len; data_len -= (size_t)len) {
        if (data_len == 0)
            TRY(skip_hole(packing, fd, name, &data_len));
        len = read(fd, packing->piece, data_len < COPY_PIECE_MAX ? data_len : COPY_PIECE_MAX);
        if (len < 0)
            return error_errno(packing->err, "cannot read %s", name);
        copy_count(packing->copy, span_bytes(packing->piece, (size_t)len));
        TRY(put_piece(packing, (size_t)len));
    }
    return RESULT_OK;
}

static struct result pack(struct packing *packing, int parent, const char *name, unsigned depth);

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static struct result pack_folder(struct packing *packing, int fd, const char *name, unsigned depth)
{
    struct dirent **entries = NULL;
    int count = scandirat(fd, ".", &entries, NULL, by_bytes);
    struct result result =
        count < 0 ? error_errno(packing->err, "cannot list %s", name) : RESULT_OK;

    for (int i = 0; i < count; i++) {
        const char *inner = entries[i]->d_name;

        if (!result_failed(result) && strcmp(inner, ".") != 0 && strcmp(inner, "..") != 0)
            result = pack(packing, fd, inner, depth + 1);
        free(entries[i]);
    }
    free(entries);
    if (!result_failed(result))
        fwrite(&(struct copy_entry){0}, sizeof(struct copy_entry), 1, packing->out);
    return result;
}

/* Only the source itself, which the user named, is followed if it is a link. */
static struct result pack(struct packing *packing, int parent, const char *name, unsigned depth)
{
    const char *sent_name = depth ? name : "";
    bool follows = depth == 0 && !packing->copy->follows_no_link;
    struct stat status;

    if (depth > COPY_DEPTH_MAX)
        return error_set(packing->err, "folders are copied at most %d deep", COPY_DEPTH_MAX);
    if (fstatat(parent, name, &status, follows ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return copy_error_on_path(packing->err, "copy", name);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode)) {
        if (depth == 0)
            return error_set(packing->err, "%s is neither a file nor a folder", name);
        notice("leaving out %s, which is a device, pipe or socket", name);
        return RESULT_OK;
    }

    AUTO_CLOSE int fd =
        openat(parent, name,
               O_CLOEXEC | (S_ISLNK(status.st_mode) ? O_PATH : O_RDONLY | O_NONBLOCK) |
                   (follows ? 0 : O_NOFOLLOW));

    if (fd < 0)
        return error_errno(packing->err, "cannot read %s", name);
    fwrite(&(struct copy_entry){.mode = status.st_mode,
                                .name_len = (uint32_t)strlen(sent_name),
                                .modified = status.st_mtime},
           sizeof(struct copy_entry), 1, packing->out);
    fputs(sent_name, packing->out);
    if (!S_ISLNK(status.st_mode))
        return S_ISDIR(status.st_mode) ? pack_folder(packing, fd, name, depth)
                                       : pack_file(packing, fd, name, &status);

    ssize_t len = readlinkat(fd, "", packing->piece, sizeof packing->piece);

    if (len <= 0)
        return error_errno(packing->err, "cannot read the link %s", name);
    TRY(put_piece(packing, (size_t)len));
    return put_piece(packing, 0);
}

struct result copy_pack(const char *source, int stream, struct copy *copy, struct error *err)
{
    OWNED(fclose) FILE *out = fdopen(stream, "w");
    struct packing packing = {.out = out, .copy = copy, .err = err};

    if (!out)
        return error_no_memory(err);
    TRY(pack(&packing, AT_FDCWD, source, 0));
    return fflush(out) == 0 && !ferror(out) ? RESULT_OK : copy_error_broken_off(err);
}

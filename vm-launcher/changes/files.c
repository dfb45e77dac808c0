#include "vm-launcher/changes/files.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/syscall.h>

#include "base/descriptor_path.h"
#include "base/fd_io.h"
#include "base/id_map.h"
#include "vm-launcher/shadows/format.h"

DEFINE_OWNED(DIR, closedir)

/* A guest may give a shadow mode 000. In a user namespace of its own, an ordinary user can read
 * such a file without changing it under the running guest. Returns whether to try again. */
static bool gain_access_to_own_files(int flags)
{
    static bool has_tried;
    uid_t user = geteuid();
    gid_t group = getegid();
    struct error ignored;

    if (errno != EACCES || (flags & O_ACCMODE) != O_RDONLY || has_tried)
        return false;
    has_tried = true;

    bool has_gained = unshare(CLONE_NEWUSER) == 0 &&
                      !result_failed(id_map_self(user, group, user, group, &ignored));

    errno = EACCES;
    return has_gained;
}

static struct file_state state_of(const struct stat *status)
{
    return (struct file_state){.mode = status->st_mode,
                               .owner = status->st_uid,
                               .group = status->st_gid,
                               .has_other_names = status->st_nlink > 1,
                               .size = (uint64_t)status->st_size,
                               .allocated = (uint64_t)status->st_blocks * S_BLKSIZE,
                               .inode = status->st_ino,
                               .changed_ns = (uint64_t)status->st_ctim.tv_sec * 1000000000 +
                                             (uint64_t)status->st_ctim.tv_nsec};
}

static bool is_as_expected(int fd, const struct file_state *expected)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return false;

    const struct file_state found = state_of(&status);

    errno = ESTALE;
    return found.inode == expected->inode && found.changed_ns == expected->changed_ns;
}

int place_open(struct file_place place, int flags)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC | O_NOFOLLOW),
                           .mode = flags & O_CREAT ? 0600 : 0,
                           .resolve = RESOLVE_NO_SYMLINKS |
                                      (place.folder == AT_FDCWD ? 0 : RESOLVE_BENEATH)};
    AUTO_CLOSE int fd = -1;

    do {
        fd = (int)syscall(SYS_openat2, place.folder, place.path, &how, sizeof how);
    } while (fd < 0 && gain_access_to_own_files(flags));
    return fd < 0 || (place.expected && !is_as_expected(fd, place.expected)) ? -1 : fd_move(&fd);
}

int place_open_regular(struct file_place place, int flags)
{
    AUTO_CLOSE int found = place_open(place, O_PATH);
    struct stat status;
    int fd;

    if (found < 0 || fstat(found, &status) < 0)
        return -1;
    errno = EINVAL;
    if (!S_ISREG(status.st_mode))
        return -1;
    do {
        fd = open(descriptor_path_of(found).text, flags | O_CLOEXEC);
    } while (fd < 0 && gain_access_to_own_files(flags));
    return fd;
}

int place_open_parent(struct file_place place)
{
    char parent[PATH_MAX];

    errno = ENAMETOOLONG;
    if (!span_to_string(parent_of(place.path), parent, sizeof parent))
        return -1;
    place.path = *parent ? parent : "/";
    return place_open(place, O_PATH | O_DIRECTORY);
}

struct result place_state(struct file_place place, struct file_state *state)
{
    AUTO_CLOSE int fd = place_open(place, O_PATH);
    struct stat status;

    *state = (struct file_state){0};
    if (fd < 0 || fstat(fd, &status) < 0)
        return result_from(errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
    *state = state_of(&status);
    return RESULT_OK;
}

bool place_exists(struct file_place place)
{
    AUTO_CLOSE int fd = place_open(place, O_PATH);

    return fd >= 0;
}

static struct result read_link(struct file_place place, struct buffer *out)
{
    AUTO_CLOSE int fd = place_open(place, O_PATH);
    char target[PATH_MAX];
    ssize_t len = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof target);

    if (len > 0)
        buffer_add(out, span_bytes(target, (size_t)len));
    return result_from(len > 0 && !out->failed);
}

struct result place_read(struct file_place place, size_t max, struct buffer *out)
{
    AUTO_CLOSE int fd = place_open_regular(place, O_RDONLY);
    struct stat status;
    struct error ignored;

    if (fd < 0)
        return errno == EINVAL ? read_link(place, out) : RESULT_FAILED;
    errno = EFBIG;
    if (fstat(fd, &status) < 0 || (uint64_t)status.st_size > max)
        return RESULT_FAILED;
    return fd_read_all(fd, "a file", max, out, &ignored);
}

struct result place_hash(struct file_place place, struct sha256 *hash)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    TRY(place_read(place, ORIGIN_HASHED_SIZE_MAX, &bytes));
    *hash = sha256_of(buffer_span(&bytes));
    return RESULT_OK;
}

/* Where the next data at or after `at` starts, or `size`. */
static off_t next_data(int fd, off_t at, off_t size)
{
    off_t found = lseek(fd, at, SEEK_DATA);

    return found >= 0 ? found : errno == ENXIO ? size : at;
}

static bool files_hold_same(struct file_place one, struct file_place other)
{
    static char blocks[2][64 << 10];
    AUTO_CLOSE int a = place_open_regular(one, O_RDONLY);
    AUTO_CLOSE int b = place_open_regular(other, O_RDONLY);
    off_t size = lseek(a, 0, SEEK_END);

    if (size < 0 || lseek(b, 0, SEEK_END) != size)
        return false;
    for (off_t at = 0; at < size;) {
        off_t in_a = next_data(a, at, size);
        off_t in_b = next_data(b, at, size);

        at = in_a < in_b ? in_a : in_b;

        ssize_t len = pread(a, blocks[0], sizeof blocks[0], at);

        if (len < 0 || pread(b, blocks[1], sizeof blocks[1], at) != len ||
            memcmp(blocks[0], blocks[1], (size_t)len) != 0)
            return false;
        at = len ? at + len : size;
    }
    return true;
}

bool places_hold_same(struct file_place one, struct file_place other, mode_t type)
{
    CLEANUP(buffer_free) struct buffer a = {0};
    CLEANUP(buffer_free) struct buffer b = {0};

    if (S_ISREG(type))
        return files_hold_same(one, other);
    return S_ISLNK(type) && !result_failed(read_link(one, &a)) &&
           !result_failed(read_link(other, &b)) && span_equal(buffer_span(&a), buffer_span(&b));
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct result place_list(struct file_place place, size_t max, struct arena *arena,
                         const char ***names)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    AUTO_CLOSE int fd = place_open(place, O_RDONLY | O_DIRECTORY);
    OWNED(closedir) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    size_t count = 0;

    if (!entries)
        return RESULT_FAILED;
    fd_move(&fd);
    for (const struct dirent *entry; errno = 0, (entry = readdir(entries));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;

        const char *name = arena_string(arena, span_of(entry->d_name));

        errno = E2BIG;
        if (count++ == max)
            return RESULT_FAILED;
        buffer_add(&list, span_bytes(&name, sizeof name));
    }
    if (errno || list.failed || !(*names = arena_alloc(arena, list.len + sizeof **names)) ||
        arena->failed)
        return RESULT_FAILED;
    if (list.data)
        memcpy(*names, list.data, list.len);
    qsort(*names, count, sizeof **names, by_bytes);
    return RESULT_OK;
}

const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

struct span parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return span_bytes(path, slash ? (size_t)(slash - path) : 0);
}

const char *path_resolve(struct arena *arena, struct span folder, const char *path)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    if (*path != '/' && !span_is(folder, "/"))
        buffer_add(&out, folder);
    for (struct span rest = span_of(path); rest.len;) {
        struct span name = span_split(&rest, '/');

        if (span_is(name, ".."))
            out.len = parent_of(buffer_text(&out)).len;
        else if (name.len && !span_is(name, "."))
            buffer_printf(&out, "/%.*s", SPAN_FORMAT(name));
    }
    arena->failed |= out.failed;
    return arena_printf(arena, "%s", out.len ? buffer_text(&out) : "/");
}

const char *quoted(struct arena *arena, const char *name)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    for (const char *at = name; *at; at++) {
        uint8_t byte = (uint8_t)*at;

        if (byte == '"' || byte == '\\')
            buffer_printf(&out, "\\%c", byte);
        else if (byte == '\n' || byte == '\t')
            buffer_printf(&out, "\\%c", byte == '\n' ? 'n' : 't');
        else if (byte < ' ' || byte > '~')
            buffer_printf(&out, "\\%03o", byte);
        else
            buffer_add(&out, span_bytes(at, 1));
    }
    return out.len == strlen(name) ? name : arena_printf(arena, "\"%s\"", buffer_text(&out));
}

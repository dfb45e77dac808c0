/* Lists what the steps of a setup have changed, without what the init wrote for this boot. */
#include "vm-launcher/change_list.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/fd_io.h"
#include "base/nvlist.h"
#include "base/paths.h"
#include "vm-launcher/guest/guest.h"

enum {
    EXTENTS_PER_CALL = 64,
    OUTPUT_CHUNK_SIZE = 32 << 10,
};

DEFINE_OWNED(DIR, closedir)

struct upper_entry {
    int folder;
    const char *name;
    const char *path; /* in the guest */
    unsigned depth;
    struct stat status;
    struct upper_entry *parent; /* NULL in the root */
    bool is_listed;
};

typedef struct result entry_visitor(struct upper_entry *entry, struct error *err);

/* What the upper folder held before the first step. */
struct boot_entry {
    const char *path;
    struct stat status;
    struct boot_entry *next;
};

static struct arena boot_arena;
static struct boot_entry *boot_entries;
static int boot_disk = -1;
static struct buffer output;

static struct result walk(int above, const char *name, struct upper_entry *parent,
                          entry_visitor *visit, struct error *err)
{
    int fd = openat(above, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    OWNED(closedir) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    const char *folder_path = parent ? parent->path : "";

    for (const struct dirent *item; folder && (errno = 0, item = readdir(folder));) {
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;

        struct path path;
        struct upper_entry entry = {.folder = fd,
                                    .name = item->d_name,
                                    .path = path.text,
                                    .depth = parent ? parent->depth + 1 : 0,
                                    .parent = parent};

        TRY(path_format(&path, err, "%s/%s", folder_path, entry.name));
        if (fstatat(fd, entry.name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
            return error_errno(err, "cannot read %s", entry.path);
        TRY(visit(&entry, err));
        if (S_ISDIR(entry.status.st_mode))
            TRY(walk(fd, entry.name, &entry, visit, err));
    }
    return errno ? error_errno(err, "cannot list %s/", folder_path) : RESULT_OK;
}

static struct result note_boot_entry(struct upper_entry *entry, struct error *err)
{
    struct boot_entry *noted = arena_alloc(&boot_arena, sizeof *noted);

    if (!noted)
        return error_no_memory(err);
    *noted = (struct boot_entry){.path = arena_printf(&boot_arena, "%s", entry->path),
                                 .status = entry->status,
                                 .next = boot_entries};
    boot_entries = noted;
    return boot_arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result change_list_begin(const struct storage *storage, struct error *err)
{
    boot_disk = storage->disk;
    return walk(boot_disk, "upper", NULL, note_boot_entry, err);
}

static bool is_same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

/* A file stays the boot's while its content does, whatever a `chmod -R` did to it. */
static bool is_from_boot(const char *path, const struct stat *now)
{
    for (const struct boot_entry *boot = boot_entries; boot; boot = boot->next)
        if (boot->status.st_ino == now->st_ino && strcmp(boot->path, path) == 0)
            return S_ISDIR(now->st_mode) ? is_same_time(boot->status.st_ctim, now->st_ctim)
                                         : is_same_time(boot->status.st_mtim, now->st_mtim);
    return false;
}

static bool is_left_out(const struct upper_entry *entry)
{
    return is_from_boot(entry->path, &entry->status) || strcmp(entry->path, "/etc/hosts") == 0 ||
           strcmp(entry->path, "/etc/resolv.conf") == 0 ||
           (S_ISLNK(entry->status.st_mode) && trust_is_link_to_anchor(entry->path));
}

static struct result add_attributes(const struct upper_entry *entry, int fd, struct error *err)
{
    static char names[XATTR_LIST_MAX];
    static char value[XATTR_SIZE_MAX];
    ssize_t names_len = flistxattr(fd, names, sizeof names);

    if (names_len < 0)
        return error_errno(err, "cannot read the attributes of %s", entry->path);
    for (const char *name = names; name < names + names_len; name += strlen(name) + 1) {
        ssize_t len = fgetxattr(fd, name, value, sizeof value);

        if (len < 0)
            return error_errno(err, "cannot read the attributes of %s", entry->path);
        if (strcmp(name, "trusted.overlay.opaque") == 0) {
            nv_add_number(&output, "is_opaque", len == 1 && value[0] == 'y');
        } else if (strcmp(name, "trusted.overlay.redirect") == 0) {
            nv_add_bytes(&output, "redirect", span_bytes(value, (size_t)len));
        } else {
            size_t start = nv_begin(&output, "attribute");

            buffer_add_string(&output, name);
            buffer_add(&output, span_bytes(value, (size_t)len));
            nv_end(&output, start);
        }
    }
    return RESULT_OK;
}

static struct result add_extents(const struct upper_entry *entry, int fd, struct error *err)
{
    static union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + EXTENTS_PER_CALL * sizeof(struct fiemap_extent)];
    } request;
    const uint32_t plain_flags = FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_MERGED;
    uint64_t size = (uint64_t)entry->status.st_size;
    size_t start = nv_begin(&output, "extents");

    for (uint64_t at = 0; at < size;) {
        request.map = (struct fiemap){
            .fm_start = at, .fm_length = size - at, .fm_extent_count = EXTENTS_PER_CALL};
        if (ioctl(fd, FS_IOC_FIEMAP, &request) < 0)
            return error_errno(err, "cannot find %s on the disk", entry->path);
        if (request.map.fm_mapped_extents == 0)
            break;
        for (size_t i = 0; i < request.map.fm_mapped_extents; i++) {
            const struct fiemap_extent *extent = &request.map.fm_extents[i];

            at = extent->fe_logical + extent->fe_length;
            if (extent->fe_flags & FIEMAP_EXTENT_UNWRITTEN) /* reserved, and reads as zeros */
                continue;
            if (extent->fe_flags & ~plain_flags)
                return error_set(err, "%s is not on the disk yet", entry->path);
            buffer_add_number(&output, extent->fe_logical, 8);
            buffer_add_number(&output, extent->fe_physical, 8);
            buffer_add_number(&output, (at < size ? at : size) - extent->fe_logical, 8);
        }
    }
    nv_end(&output, start);
    return RESULT_OK;
}

static struct result add_content(const struct upper_entry *entry, struct error *err)
{
    mode_t mode = entry->status.st_mode;

    if (S_ISLNK(mode)) {
        char target[PATH_MAX];
        ssize_t len = readlinkat(entry->folder, entry->name, target, sizeof target);

        if (len < 0)
            return error_errno(err, "cannot read %s", entry->path);
        nv_add_bytes(&output, "target", span_bytes(target, (size_t)len));
    }
    if (!S_ISREG(mode) && !S_ISDIR(mode))
        return RESULT_OK;

    AUTO_CLOSE int fd = openat(entry->folder, entry->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot read %s", entry->path);
    TRY(add_attributes(entry, fd, err));
    return S_ISREG(mode) ? add_extents(entry, fd, err) : RESULT_OK;
}

static struct result add_fields(const struct upper_entry *entry, struct error *err)
{
    const struct stat *status = &entry->status;

    nv_add_number(&output, "depth", entry->depth);
    nv_add_text(&output, "name", entry->name);
    if (S_ISCHR(status->st_mode) && status->st_rdev == 0) { /* the overlay's whiteout */
        nv_add_number(&output, "is_removed", true);
        return RESULT_OK;
    }
    nv_add_number(&output, "mode", status->st_mode);
    nv_add_number(&output, "user", status->st_uid);
    nv_add_number(&output, "group", status->st_gid);
    nv_add_number(&output, "modified", (uint64_t)status->st_mtime);
    nv_add_number(&output, "size", (uint64_t)status->st_size);
    nv_add_number(&output, "device", status->st_rdev);
    if (!S_ISDIR(status->st_mode) && status->st_nlink > 1)
        nv_add_number(&output, "inode", status->st_ino);
    return add_content(entry, err);
}

static struct result flush(struct error *err)
{
    if (output.failed)
        return error_no_memory(err);
    if (result_failed(fd_write_all(STDOUT_FILENO, buffer_span(&output))))
        return error_errno(err, "cannot send the list of changes");
    output.len = 0;
    return RESULT_OK;
}

/* A folder that the boot made is listed only once something in it is. */
static struct result list_with_parents(struct upper_entry *entry, struct error *err)
{
    if (!entry || entry->is_listed)
        return RESULT_OK;
    TRY(list_with_parents(entry->parent, err));
    entry->is_listed = true;
    /* A record's length is written as a field's is. */
    buffer_add_number(&output, 0, NV_LENGTH_SIZE);

    size_t start = output.len;

    TRY(add_fields(entry, err));
    nv_end(&output, start);
    return output.len < OUTPUT_CHUNK_SIZE ? RESULT_OK : flush(err);
}

static struct result list_if_changed(struct upper_entry *entry, struct error *err)
{
    return is_left_out(entry) ? RESULT_OK : list_with_parents(entry, err);
}

struct result change_list_send(struct error *err)
{
    struct stat status;
    struct path path;

    if (boot_disk < 0)
        return RESULT_OK;
    kill(-1, SIGKILL);
    /* A job has none of the init's descriptors. */
    TRY(path_format(&path, err, "/proc/1/fd/%d", boot_disk));

    AUTO_CLOSE int disk = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fstatat(disk, "upper" PAM_VARIABLES, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode) && !is_from_boot(PAM_VARIABLES, &status))
        TRY(logins_remove_own_lines(err));
    /* A freeze waits for the writes of the processes that are dying, and then syncs. */
    if (syncfs(disk) < 0 || ioctl(disk, FIFREEZE, 0) < 0 || ioctl(disk, FITHAW, 0) < 0)
        return error_errno(err, "cannot write to its disk");
    TRY(walk(disk, "upper", NULL, list_if_changed, err));
    buffer_add_number(&output, 0, NV_LENGTH_SIZE);
    return flush(err);
}

#include "vm-launcher/store/disk/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "vm-launcher/copy/draft.h"
#include "vm-launcher/store/cache.h"
#include "vm-launcher/store/disk/label.h"
#include "vm-launcher/store/image/image.h"
#include "vm-launcher/store/staging.h"

#define DISK_FILE "disk.ext4"
#define IMAGE_FILE "image.erofs"

enum {
    DISK_NAME_MAX = 80,
    LOCK_POLL_US = 20 * 1000,
    LOCK_POLLS_MAX = 100,
};

enum disk_lifetime {
    DISK_SCRATCH,
    DISK_KEPT,
};

extern const struct span disk_script;

static struct result open_blank(uint64_t size, enum disk_lifetime lifetime, int *fd,
                                struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *bytes = arena_printf(&arena, "%llu", size ? size : DISK_SIZE_DEFAULT);
    /* A scratch disk has fewer backup superblocks, so there is less to copy at each start. Such a
     * disk cannot grow. */
    const char *features = lifetime == DISK_KEPT ? "has_journal" : "^has_journal,sparse_super2";

    return cache_open(
        &(struct cache_recipe){.folder = "blank-disks",
                               .subject =
                                   arena_printf(&arena, "a disk of %s bytes (%s)", bytes, features),
                               .script = disk_script,
                               .arguments = (const char *[]){"blank", bytes, features, NULL}},
        fd, err);
}

struct result disk_make_scratch(uint64_t size, struct disk *disk, struct error *err)
{
    AUTO_CLOSE int blank = -1;
    struct path path;

    TRY(open_blank(size, DISK_SCRATCH, &blank, err));
    TRY(folder_ensure(FOLDER_STATE, DISKS_FOLDER, &path, err));
    TRY(path_format(&path, err, "%s/.scratch-XXXXXX", path.text));
    if ((disk->fd = mkostemp(path.text, O_CLOEXEC)) < 0 || unlink(path.text) < 0 ||
        result_failed(fd_copy_sparse(blank, disk->fd)))
        return error_errno(err, "cannot make the guest's disk in the state folder");
    disk->size = size ? size : DISK_SIZE_DEFAULT;
    return RESULT_OK;
}

static struct result folder_of(const char *name, struct path *path, struct error *err)
{
    if (!is_plain_name(name, DISK_NAME_MAX))
        return error_usage(err, "'%s' is no disk's name: one has " PLAIN_NAME_RULE, name,
                           DISK_NAME_MAX);
    TRY(folder_path(FOLDER_STATE, DISKS_FOLDER, path, err));
    return path_format(path, err, "%s/%s", path->text, name);
}

bool disk_exists(const char *name)
{
    struct error ignored;
    struct path folder;

    return !result_failed(folder_of(name, &folder, &ignored)) && access(folder.text, F_OK) == 0;
}

static struct result open_part(const char *folder, const char *part, int flags, int *fd,
                               struct error *err)
{
    struct path path;

    TRY(path_format(&path, err, "%s/%s", folder, part));
    return (*fd = open(path.text, flags | O_CLOEXEC)) >= 0
               ? RESULT_OK
               : error_errno(err, "cannot open %s", path.text);
}

static struct result find_disk(const char *name, struct path *folder, struct error *err)
{
    TRY(folder_of(name, folder, err));
    return disk_exists(name)
               ? RESULT_OK
               : error_usage(err, "there is no disk '%s'; 'keyweir disk ls' lists them", name);
}

/* A machine that was just killed holds the lock a moment longer. */
static struct result lock(const char *name, int fd, int how, struct error *err)
{
    for (int i = 0; flock(fd, how | LOCK_NB) < 0; i++, usleep(LOCK_POLL_US))
        if (i == LOCK_POLLS_MAX)
            return error_usage(
                err, "the disk '%s' is in use; stop its sandbox first ('keyweir ls' lists them)",
                name);
    return RESULT_OK;
}

static struct result open_locked(const char *name, int how, struct disk *disk, struct error *err)
{
    struct path folder;

    TRY(find_disk(name, &folder, err));
    disk->name = arena_printf(&disk->arena, "%s", name);
    TRY(open_part(folder.text, DISK_FILE, O_RDWR, &disk->fd, err));
    TRY(lock(name, disk->fd, how, err));

    off_t size = lseek(disk->fd, 0, SEEK_END);

    if (size < 0)
        return error_errno(err, "cannot read the disk '%s'", name);
    disk->size = (uint64_t)size;
    TRY(open_part(folder.text, IMAGE_FILE, O_RDONLY, &disk->image, err));
    return label_read(folder.text, &disk->arena, &disk->label, err);
}

struct result disk_open(const char *name, struct disk *disk, struct error *err)
{
    return open_locked(name, LOCK_EX, disk, err);
}

struct result disk_grow(struct disk *disk, uint64_t size, struct error *err)
{
    if (size < disk->size)
        return error_usage(err,
                           "the disk '%s' has %s, and cannot shrink; raise 'disk', or remove the "
                           "disk with 'keyweir disk rm'",
                           disk->name, size_text(disk->size).text);
    disk->size = size;
    return ftruncate(disk->fd, (off_t)size) == 0
               ? RESULT_OK
               : error_errno(err, "cannot grow the disk '%s'", disk->name);
}

struct result disk_save_label(const struct disk *disk, struct error *err)
{
    struct path folder;

    TRY(folder_of(disk->name, &folder, err));
    return label_write(folder.text, &disk->label, err);
}

struct result disk_check_written(const struct disk *disk, struct error *err)
{
    /* A scratch disk need not be synced. But if the host tried to write it and failed, the guest
     * may have read back wrong data. */
    if ((disk->name ? fdatasync(disk->fd)
                    : sync_file_range(disk->fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE)) < 0)
        return error_errno(err, "the host lost writes to the guest's disk in the state folder");
    return RESULT_OK;
}

void disk_close(struct disk *disk)
{
    fd_close(&disk->fd);
    fd_close(&disk->image);
    arena_free(&disk->arena);
}

static struct result open_staging_dir(struct staging_dir *staging, struct error *err)
{
    struct path folder;

    TRY(folder_ensure(FOLDER_STATE, DISKS_FOLDER, &folder, err));
    return staging_open(staging, folder.text, "new", err);
}

/* A new disk is built in the staging folder, which is then renamed to the disk's folder. */
static struct result begin_new_disk(struct staging_dir *staging, const char *name,
                                    struct error *err)
{
    struct path folder;

    TRY(folder_of(name, &folder, err));
    TRY(open_staging_dir(staging, err));
    if (disk_exists(name))
        return error_usage(err,
                           "there is a disk '%s' already; choose another name, or remove it with "
                           "'keyweir disk rm'",
                           name);
    return RESULT_OK;
}

static struct result publish_new_disk(const struct staging_dir *staging, const char *name,
                                      const struct disk_label *label, struct error *err)
{
    struct path folder;

    TRY(folder_of(name, &folder, err));
    TRY(label_write(staging->path.text, label, err));
    return file_publish(staging->path.text, folder.text, err);
}

static struct result assemble(const char *name, int content, int image,
                              const struct disk_label *label, struct error *err)
{
    CLEANUP(staging_close) struct staging_dir staging = {.lock = -1};
    struct path path;

    TRY(begin_new_disk(&staging, name, err));
    TRY(path_format(&path, err, "%s/" DISK_FILE, staging.path.text));
    TRY(file_copy_sparse(content, path.text, 0600, err));
    TRY(path_format(&path, err, "%s/" IMAGE_FILE, staging.path.text));
    TRY(image_share(image, path.text, err));
    return publish_new_disk(&staging, name, label, err);
}

struct result disk_create(const char *name, uint64_t size, int image,
                          const struct disk_label *label, struct error *err)
{
    AUTO_CLOSE int blank = -1;

    TRY(open_blank(size, DISK_KEPT, &blank, err));
    return assemble(name, blank, image, label, err);
}

struct result disk_fork(const char *name, const char *new_name, struct error *err)
{
    CLEANUP(disk_close) struct disk disk = DISK_UNOPENED;

    TRY(open_locked(name, LOCK_SH, &disk, err));
    return assemble(new_name, disk.fd, disk.image, &disk.label, err);
}

/* The script runs in another folder, so it needs absolute paths. */
static const char *absolute(struct arena *arena, const char *path)
{
    AUTO_FREE char *here = getcwd(NULL, 0);

    return path[0] == '/' || !here ? path : arena_printf(arena, "%s/%s", here, path);
}

struct result disk_export(const char *name, const char *file, struct error *err)
{
    CLEANUP(disk_close) struct disk disk = DISK_UNOPENED;
    CLEANUP(staging_close) struct staging_dir staging = {.lock = -1};
    AUTO_FREE char *above = strdup(file);
    AUTO_CLOSE int parent = above ? open(dirname(above), O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    CLEANUP(draft_close) struct draft draft = DRAFT_IN(parent);
    const char *own_name = strrchr(file, '/') ? strrchr(file, '/') + 1 : file;
    struct path folder;

    if (parent < 0 || !draft_open_file(&draft, 0600))
        return error_errno(err, "cannot write %s", file);
    TRY(file_check_replaceable(file, err));
    TRY(open_locked(name, LOCK_SH, &disk, err));
    TRY(folder_of(name, &folder, err));
    TRY(open_staging_dir(&staging, err));
    if (result_failed(staging_run_into(
            &staging, disk_script,
            (const char *[]){"export", absolute(&disk.arena, folder.text), own_name, NULL},
            draft.fd, err)))
        return error_set(err, "could not write %s: %s", file, err->text);
    if (fsync(draft.fd) < 0 || !draft_publish(&draft, own_name) ||
        result_failed(file_sync_name(file)))
        return error_errno(err, "cannot write %s", file);
    return RESULT_OK;
}

struct result disk_import(const char *file, const char *name, struct error *err)
{
    CLEANUP(disk_close) struct disk disk = DISK_UNOPENED;
    CLEANUP(staging_close) struct staging_dir staging = {.lock = -1};
    struct image_description description;

    TRY(begin_new_disk(&staging, name, err));
    if (result_failed(staging_run(&staging, disk_script,
                                  (const char *[]){"import", absolute(&disk.arena, file), NULL},
                                  NULL, err)))
        return error_usage(err,
                           "could not import %s: %s. It must be a whole archive from 'keyweir disk "
                           "export', and fit in the state folder",
                           file, err->text);
    TRY(label_read(staging.path.text, &disk.arena, &disk.label, err));
    TRY(open_part(staging.path.text, IMAGE_FILE, O_RDONLY, &disk.image, err));
    TRY(image_read_description(disk.image, "the archive's image", &disk.arena, &description, err));
    disk.label.file = NULL; /* a path on another machine */
    return publish_new_disk(&staging, name, &disk.label, err);
}

struct result disk_remove(const char *name, struct error *err)
{
    CLEANUP(staging_close) struct staging_dir staging = {.lock = -1};
    AUTO_CLOSE int fd = -1;
    struct path folder;

    TRY(find_disk(name, &folder, err));
    if (!result_failed(open_part(folder.text, DISK_FILE, O_RDONLY, &fd, err)))
        TRY(lock(name, fd, LOCK_EX, err));
    TRY(open_staging_dir(&staging, err));
    /* The rename removes the disk atomically. Closing the staging folder then deletes its files. */
    return rename(folder.text, staging.path.text) == 0 &&
                   !result_failed(file_sync_name(folder.text))
               ? RESULT_OK
               : error_errno(err, "cannot remove %s", folder.text);
}

struct result disk_list(struct arena *arena, const char ***names, struct error *err)
{
    struct path folder;

    TRY(folder_path(FOLDER_STATE, DISKS_FOLDER, &folder, err));
    *names = folder_list(arena, folder.text);
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

struct result disk_summarise(const char *name, struct arena *arena, struct disk_summary *summary,
                             struct error *err)
{
    AUTO_CLOSE int fd = -1;
    struct stat status = {0};
    struct path folder;

    TRY(find_disk(name, &folder, err));
    TRY(open_part(folder.text, DISK_FILE, O_RDONLY, &fd, err));
    fstat(fd, &status);
    *summary = (struct disk_summary){.size = (uint64_t)status.st_size,
                                     .used = (uint64_t)status.st_blocks * S_BLKSIZE,
                                     .is_in_use = flock(fd, LOCK_SH | LOCK_NB) < 0};
    return label_read(folder.text, arena, &summary->label, err);
}

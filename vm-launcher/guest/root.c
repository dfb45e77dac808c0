#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/texts.h"
#include "vm-launcher/guest/guest.h"

/* As fs/ext4 has it. */
#define EXT4_RESIZE _IOW('f', 16, uint64_t)

#define SHARE "/dev/.volumes"

enum {
    DISK_BLOCK_SIZE = 4096
};

struct mount_point {
    const char *source;
    const char *target;
    const char *type;
    unsigned long flags;
    const char *options;
};

static const struct mount_point system_mounts[] = {
    {.source = "proc",
     .target = "/proc",
     .type = "proc",
     .flags = MS_NOSUID | MS_NODEV | MS_NOEXEC},
    {.source = "sys", .target = "/sys", .type = "sysfs", .flags = MS_NOSUID | MS_NODEV | MS_NOEXEC},
    {.source = "cgroup",
     .target = "/sys/fs/cgroup",
     .type = "cgroup2",
     .flags = MS_NOSUID | MS_NODEV | MS_NOEXEC,
     .options = "favordynmods"},
    {.source = "dev", .target = "/dev", .type = "devtmpfs", .flags = MS_NOSUID},
    {.source = "pts",
     .target = "/dev/pts",
     .type = "devpts",
     .flags = MS_NOSUID | MS_NOEXEC,
     .options = "gid=5,mode=620,ptmxmode=666"},
    {.source = "shm", .target = "/dev/shm", .type = "tmpfs", .flags = MS_NOSUID | MS_NODEV},
};

static struct result mount_all(const struct mount_point *points, size_t count, struct error *err)
{
    for (const struct mount_point *point = points; point < points + count; point++) {
        mkdir(point->target, 0755);
        if (mount(point->source, point->target, point->type, point->flags, point->options) < 0)
            return error_errno(err, "cannot mount %s on %s", point->source, point->target);
    }
    return RESULT_OK;
}

/* The order of the two disks depends on the engine. The image is the one that is read-only. */
static struct result mount_disks(const struct guest_plan *plan, struct error *err)
{
    AUTO_CLOSE int first = open("/dev/vda", O_RDONLY | O_CLOEXEC);
    int is_first_the_image = 0;

    ioctl(first, BLKROGET, &is_first_the_image);

    const char *disk = is_first_the_image ? "/dev/vdb" : "/dev/vda";
    const struct mount_point disks[] = {
        {.source = is_first_the_image ? "/dev/vda" : "/dev/vdb",
         .target = "/image",
         .type = "erofs",
         .flags = MS_RDONLY},
        {.source = disk,
         .target = "/disk",
         .type = "ext4",
         .flags = 0,
         .options = plan->settings.is_disk_kept
                        ? "noinit_itable,no_prefetch_block_bitmaps,commit=1"
                        : "noinit_itable,no_prefetch_block_bitmaps,nobarrier"},
    };

    TRY(mount_all(disks, COUNT_OF(disks), err));
    if (!plan->settings.is_disk_kept)
        return RESULT_OK;

    AUTO_CLOSE int device = open(disk, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int mounted = open("/disk", O_RDONLY | O_CLOEXEC);

    /* The resize does nothing unless the disk has grown. */
    if (ioctl(mounted, EXT4_RESIZE,
              &(uint64_t){(uint64_t)lseek(device, 0, SEEK_END) / DISK_BLOCK_SIZE}) < 0)
        return error_errno(err, "cannot grow the file system on its disk");
    return RESULT_OK;
}

static struct result enter_image(const struct guest_plan *plan, int *disk, struct error *err)
{
    static const struct mount_point overlay = {
        .source = "root",
        .target = "/root",
        .type = "overlay",
        .flags = 0,
        .options = "lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on"};

    TRY(mount_disks(plan, err));
    mkdir("/disk/upper", 0755);
    mkdir("/disk/work", 0700);
    if ((*disk = open("/disk", O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open its disk");
    TRY(mount_all(&overlay, 1, err));
    if (chdir("/root") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return error_errno(err, "cannot move into the image");
    return mount_all(system_mounts, COUNT_OF(system_mounts), err);
}

static struct result mount_volume(const struct guest_plan *plan, size_t index, struct error *err)
{
    const char *target = plan->volumes[index];
    unsigned long read_only = plan->settings.read_only_volumes >> index & 1 ? MS_RDONLY : 0;
    struct path source;
    struct stat status;

    TRY(path_format(&source, err, SHARE "/%zu", index));
    TRY(files_make_folder_for(target, err));
    if (stat(source.text, &status) == 0 && !S_ISDIR(status.st_mode))
        close(open(target, O_RDONLY | O_CREAT | O_CLOEXEC, 0644));
    else
        mkdir(target, 0755);
    if (mount(source.text, target, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount(NULL, target, NULL, MS_BIND | MS_REMOUNT | read_only, NULL) < 0)
        return error_errno(err, "cannot mount the volume at %s", target);
    return RESULT_OK;
}

/* Its pages count as the jobs' memory. At the kernel's default size, half of the memory, a full
 * volume gives ENOSPC and leaves room to run the command that empties it. */
static struct result mount_tmpfs(const struct guest_plan *plan, const char *target,
                                 struct error *err)
{
    char options[64];

    /* As with Docker, every user may write: it may stand in for /tmp. */
    snprintf(options, sizeof options, "mode=1777,uid=%u,gid=%u", plan->settings.owner_uid,
             plan->settings.owner_gid);
    TRY(folder_make(target, 0755, err));
    if (mount("tmpfs", target, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
        return error_errno(err, "cannot mount the volume at %s", target);
    return RESULT_OK;
}

static struct result open_share(int *share, struct error *err)
{
    TRY(mount_all(&(struct mount_point){.source = VOLUMES_TAG, .target = SHARE, .type = "virtiofs"},
                  1, err));
    /* Keep this mount in use. The volumes share its writeback machinery, which the kernel removes
     * when the mount's last user goes. A write through mmap() would then hang, or never reach the
     * host. */
    if ((*share = open(SHARE, O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open the volumes");
    return RESULT_OK;
}

/* Mounts the volumes in the order of their paths' lengths, so that a nested volume comes after the
 * one that contains it. */
static struct result mount_volumes(const struct guest_plan *plan, int *share, struct error *err)
{
    size_t shared_count = texts_count(plan->volumes);
    size_t left = shared_count + texts_count(plan->tmpfs_targets);

    if (shared_count)
        TRY(open_share(share, err));
    for (size_t len = 0; left; len++) {
        for (size_t i = 0; i < shared_count; i++)
            if (strlen(plan->volumes[i]) == len) {
                TRY(mount_volume(plan, i, err));
                left--;
            }
        TEXTS_FOREACH (target, plan->tmpfs_targets)
            if (strlen(target) == len) {
                TRY(mount_tmpfs(plan, target, err));
                left--;
            }
    }
    if (shared_count) {
        umount2(SHARE, MNT_DETACH);
        rmdir(SHARE);
    }
    return RESULT_OK;
}

struct result root_set_up(const struct guest_plan *plan, struct storage *storage, struct error *err)
{
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"}};
    CLEANUP(buffer_free) struct buffer resolver = {0};
    CLEANUP(buffer_free) struct buffer hosts = {0};

    TRY(enter_image(plan, &storage->disk, err));
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return error_errno(err, "cannot make %s", links[i][1]);
    /* As udev would. */
    chmod("/dev/fuse", 0666);
    chmod("/dev/net/tun", 0666);
    mkdir("/root", 0700);
    if (mkdir("/tmp", 0) == 0)
        chmod("/tmp", S_ISVTX | 0777);
    if (sethostname(plan->hostname, strlen(plan->hostname)) < 0)
        return error_errno(err, "cannot set the host name");
    buffer_printf(&resolver, "nameserver %s\n", address_text(plan->settings.gateway[0]).text);
    buffer_printf(&hosts, "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", plan->hostname);
    TRY(files_put("/etc/resolv.conf", buffer_span(&resolver), err));
    TRY(files_put("/etc/hosts", buffer_span(&hosts), err));
    /* Images leave this link to their runtime, and fusermount cannot unmount without it. */
    if (symlink("/proc/self/mounts", "/etc/mtab") < 0)
        TRY(files_ignore_failure(error_errno(err, "cannot make /etc/mtab")));
    TRY(trust_set_up(plan, err));
    TRY(logins_set_up(plan, err));
    TRY(git_set_up(plan, err));
    TRY(home_set_up(plan, err));
    locales_set_up(plan);
    /* Start writing dirty pages to a kept disk within seconds. The default is half a minute. */
    if (plan->settings.is_disk_kept &&
        (result_failed(file_write_setting("/proc/sys/vm/dirty_expire_centisecs", "100")) ||
         result_failed(file_write_setting("/proc/sys/vm/dirty_writeback_centisecs", "100"))))
        return error_errno(err, "cannot tune the writing of its disk");
    return mount_volumes(plan, &storage->share, err);
}

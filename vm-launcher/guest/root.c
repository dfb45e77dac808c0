#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/texts.h"
#include "vm-launcher/guest/guest.h"
#include "vm-launcher/stores.h"

struct mount_point {
    const char *source;
    const char *target;
    const char *type;
    unsigned long flags;
    const char *options;
};

static const struct mount_point layers[] = {
    {"/dev/vda", "/image", "erofs", MS_RDONLY},
    {"changes", "/changes", "tmpfs", 0, "mode=755,size=75%"},
};

static const struct mount_point system_mounts[] = {
    {"proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC},
    {"sys", "/sys", "sysfs", MS_NOSUID | MS_NODEV | MS_NOEXEC},
    {"cgroup", "/sys/fs/cgroup", "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC},
    {"dev", "/dev", "devtmpfs", MS_NOSUID},
    {"pts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV},
};

/* Up to its last slash. */
void make_folders(const char *path)
{
    AUTO_FREE char *part = strdup(path);

    for (char *slash = part; slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(part, 0755);
        *slash = '/';
    }
}

static struct result mount_all(const struct mount_point *points, size_t count, struct error *err)
{
    for (const struct mount_point *point = points; point < points + count; point++) {
        mkdir(point->target, 0755);
        if (mount(point->source, point->target, point->type, point->flags, point->options) < 0)
            return error_errno(err, "cannot mount %s on %s", point->source, point->target);
    }
    return RESULT_OK;
}

static struct result enter_image(struct error *err)
{
    static const struct mount_point overlay = {
        "root", "/root", "overlay", 0,
        "lowerdir=/image,upperdir=/changes/upper,workdir=/changes/work"};

    TRY(mount_all(layers, COUNT_OF(layers), err));
    make_folders("/changes/upper/");
    make_folders("/changes/work/");
    TRY(mount_all(&overlay, 1, err));
    if (chdir("/root") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return error_errno(err, "cannot move into the image");
    return mount_all(system_mounts, COUNT_OF(system_mounts), err);
}

/* In place of whatever the image has there, which may be a link to nowhere. */
static struct result put_file(const char *path, struct span content, struct error *err)
{
    make_folders(path);
    unlink(path);

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    if (fd < 0 || result_failed(fd_write_all(fd, content)))
        return error_errno(err, "cannot write %s", path);
    return RESULT_OK;
}

static struct result put_trust(const struct plan *plan, struct error *err)
{
    TRY(put_file(GUEST_CA_BUNDLE, plan->ca_bundle, err));
    TEXTS_FOREACH (path, system_bundles)
        if (strcmp(path, GUEST_CA_BUNDLE) != 0 && access(path, F_OK) == 0)
            TRY(put_file(path, plan->ca_bundle, err));
    TEXTS_FOREACH (path, java_stores)
        if (access(path, F_OK) == 0)
            TRY(put_file(path, plan->java_store, err));
    TEXTS_FOREACH (path, chromium_policies)
        TRY(put_file(path, plan->chromium_policy, err));
    return RESULT_OK;
}

struct result root_set_up(const struct plan *plan, struct error *err)
{
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"}};
    CLEANUP(buffer_free) struct buffer resolver = {0};
    CLEANUP(buffer_free) struct buffer hosts = {0};

    TRY(enter_image(err));
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return error_errno(err, "cannot make %s", links[i][1]);
    mkdir("/root", 0700);
    if (mkdir("/tmp", 0) == 0)
        chmod("/tmp", S_ISVTX | 0777);
    if (sethostname(plan->hostname, strlen(plan->hostname)) < 0)
        return error_errno(err, "cannot set the host name");
    buffer_printf(&resolver, "nameserver %s\n", address_text(plan->settings.gateway[0]).text);
    buffer_printf(&hosts, "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", plan->hostname);
    TRY(put_file("/etc/resolv.conf", buffer_span(&resolver), err));
    TRY(put_file("/etc/hosts", buffer_span(&hosts), err));
    return put_trust(plan, err);
}

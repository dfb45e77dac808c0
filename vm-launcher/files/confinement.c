#include "vm-launcher/files/confinement.h"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/id_map.h"
#include "base/lockdown.h"
#include "base/texts.h"
#include "vm-launcher/files/tree/status.h"
#include "vm-launcher/jail.h"

#define VOLUMES_FOLDER "/volumes"
#define STORE_FOLDER "/store"

enum {
    /* For the folders and files that one request has open, and for files that are being hashed. */
    SPARE_DESCRIPTORS = 64,
    DESCRIPTORS_MIN = SPARE_DESCRIPTORS + 16,
    INERT = MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC,
};

#define ALLOW_WITHOUT_SET_ID(name, index) ALLOW_SYSCALL_WITHOUT(name, index, S_ISUID | S_ISGID)

static const struct syscall_rule syscalls[] = {
    /* The engine, the inspector and the watches. */
    ALLOW_SYSCALL(poll),
    ALLOW_SYSCALL(recvmsg),
    ALLOW_SYSCALL(recvfrom),
    ALLOW_SYSCALL(sendto),
    ALLOW_SYSCALL(inotify_init1),
    ALLOW_SYSCALL(inotify_add_watch),
    ALLOW_SYSCALL(inotify_rm_watch),
    /* Names. */
    ALLOW_WITHOUT_SET_ID(openat, 3),
    ALLOW_WITHOUT_SET_ID(mknodat, 2),
    ALLOW_SYSCALL(openat2),
    ALLOW_SYSCALL(mkdirat),
    ALLOW_SYSCALL(symlinkat),
    ALLOW_SYSCALL(linkat),
    ALLOW_SYSCALL(unlinkat),
    ALLOW_SYSCALL(renameat),
    ALLOW_SYSCALL(renameat2),
    ALLOW_SYSCALL(readlinkat),
    ALLOW_SYSCALL(getdents64),
    /* Attributes. */
    ALLOW_SYSCALL(statx),
    ALLOW_SYSCALL(newfstatat),
    ALLOW_SYSCALL(fstat),
    ALLOW_SYSCALL(fstatfs),
    ALLOW_SYSCALL(fchmodat),
    ALLOW_SYSCALL(utimensat),
    /* Data. */
    ALLOW_SYSCALL(pread64),
    ALLOW_SYSCALL(preadv),
    ALLOW_SYSCALL(pwrite64),
    ALLOW_SYSCALL(pwritev2),
    ALLOW_SYSCALL(sendfile),
    ALLOW_SYSCALL(lseek),
    ALLOW_SYSCALL(ftruncate),
    ALLOW_SYSCALL(fallocate),
    ALLOW_SYSCALL(fsync),
    ALLOW_SYSCALL(fdatasync),
    ALLOW_SYSCALL(syncfs),
    /* Locks. */
    ALLOW_SYSCALL(flock),
    ALLOW_SYSCALL(memfd_create),
    ALLOW_SYSCALL_WITH(fcntl, 1, F_OFD_SETLK),
    ALLOW_SYSCALL_WITH(fcntl, 1, F_OFD_GETLK),
    /* For fdopendir() and the eventfds. */
    ALLOW_SYSCALL_WITH(fcntl, 1, F_GETFL),
    ALLOW_SYSCALL_WITH(fcntl, 1, F_SETFL),
    ALLOW_SYSCALL_WITH(fcntl, 1, F_SETFD),
};

struct owner {
    uid_t user;
    gid_t group;
    bool is_settled;
};

/* The supervisor resolved the volume's links when it checked the path. So a link that is in the
 * path now was put there since, and is refused. */
static struct result add_volume(struct share_plan *plan, size_t index, struct jail *jail,
                                struct owner *owner, struct error *err)
{
    const struct shared_volume *volume = &plan->volumes[index];
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int source =
        open_beneath(root, volume->source[1] ? volume->source + 1 : ".", O_PATH);
    struct stat status;

    if (source < 0 || fstat(source, &status) < 0)
        return error_errno(err, "cannot open the volume %s", volume->source);
    /* Under sudo, new files belong to the owner of the first writable volume. */
    if (geteuid() == 0 && !owner->is_settled && (index == 0 || !volume->is_read_only))
        *owner = (struct owner){
            .user = status.st_uid, .group = status.st_gid, .is_settled = !volume->is_read_only};
    return jail_add(jail, source, arena_printf(&plan->rules.arena, VOLUMES_FOLDER "/%zu", index),
                    INERT | (volume->is_read_only || volume->is_private ? MOUNT_ATTR_RDONLY : 0),
                    err);
}

static struct result enter_jail(struct share_plan *plan, struct owner *owner, struct error *err)
{
    const char *path = arena_printf(&plan->rules.arena, "%s/" SHADOWS_GUEST, plan->shadows);
    AUTO_CLOSE int store = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct jail jail = {0};

    for (size_t i = 0; i < plan->volume_count; i++)
        TRY(add_volume(plan, i, &jail, owner, err));
    if (store < 0 || fchownat(store, "", owner->user, owner->group, AT_EMPTY_PATH) < 0)
        return error_errno(err, "cannot open the folder for the guest's shadows, %s", path);
    TRY(jail_add(&jail, store, STORE_FOLDER, INERT, err));
    TRY(jail_enter(&jail, JAIL_WITH_PROC, err));
    return jail_seal("/", err);
}

/* In a user namespace of its own, it can have the one capability that it needs, over its own user's
 * files alone. Root in the guest expects to write to a read-only file. */
static struct result become_owner(const struct owner *owner, struct error *err)
{
    if ((geteuid() == 0 && setgroups(0, NULL) < 0 && errno != EPERM) || setgid(owner->group) < 0 ||
        setuid(owner->user) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0 ||
        unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return error_errno(err, "cannot make the file server's user namespace");
    TRY(id_map_self(owner->user, owner->group, owner->user, owner->group, err));
    /* Otherwise a server that runs as root could change the kernel's settings there. */
    TRY(jail_seal("/proc", err));
    /* A change of user has cleared this. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return error_errno(err, "cannot tie the file server to its sandbox");
    TRY(lockdown_hide_memory(err));
    return lockdown_keep_only_capability(CAP_DAC_OVERRIDE, err);
}

/* The user's other programs need watches too, so the server takes at most half of them. */
static size_t count_watches(void)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct error ignored;

    if (result_failed(
            file_read("/proc/sys/fs/inotify/max_user_watches", NAME_MAX, &text, &ignored)))
        return 0;
    return strtoul(buffer_text(&text), NULL, 10) / 2;
}

static struct result count_descriptors(size_t *count, struct error *err)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_max < DESCRIPTORS_MIN)
        return error_set(err, "volumes need 'ulimit -Hn' to be at least %d", DESCRIPTORS_MIN);
    files.rlim_cur = files.rlim_max;
    *count = files.rlim_max - SPARE_DESCRIPTORS;
    return setrlimit(RLIMIT_NOFILE, &files) == 0
               ? RESULT_OK
               : error_errno(err, "cannot raise the limit of open files");
}

struct result confinement_enter(struct tree_setup *setup, struct error *err)
{
    struct owner owner = {.user = geteuid(), .group = getegid()};

    setup->watches_max = count_watches();
    TRY(count_descriptors(&setup->open_files_max, err));
    TRY(enter_jail(setup->plan, &owner, err));
    TRY(become_owner(&owner, err));
    umask(0); /* the guest has applied its own */
    if ((setup->volumes = open(VOLUMES_FOLDER, O_PATH | O_CLOEXEC)) < 0 ||
        (setup->store = open(STORE_FOLDER, O_PATH | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open the volumes");
    return lockdown_filter_syscalls(syscalls, COUNT_OF(syscalls), err);
}

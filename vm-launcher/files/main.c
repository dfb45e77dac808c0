/* keyweir-share: jails virtiofsd with a guest's volumes, and keeps the covers in them in place. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/handover.h"
#include "base/id_map.h"
#include "base/spawn.h"
#include "vm-launcher/files/plan.h"
#include "vm-launcher/jail.h"
#include "vm-launcher/protocol.h"

enum {
    PLAN_SIZE_MAX = 16 << 20
};

struct share {
    struct buffer bytes;
    struct arena arena;
    const char *program;
    uid_t guest_user;
    gid_t guest_group;
    uint32_t read_only;
    const char **volumes;
    struct covers covers;
    uid_t host_user;
    gid_t host_group;
};

static struct result read_plan(struct share *share, struct error *err)
{
    TRY(fd_read_all(SHARE_FD_PLAN, "the plan", PLAN_SIZE_MAX, &share->bytes, err));
    close(SHARE_FD_PLAN);

    struct cursor in = cursor_over(buffer_span(&share->bytes));

    share->program = cursor_string(&in);
    share->guest_user = cursor_u32(&in);
    share->guest_group = cursor_u32(&in);
    share->read_only = cursor_u32(&in);
    share->volumes = texts_take(&in, &share->arena);
    share->covers.protected = texts_take(&in, &share->arena);
    share->covers.hidden = texts_take(&in, &share->arena);
    share->covers.tracked = texts_take(&in, &share->arena);
    return cursor_done(&in) && share->volumes && !share->arena.failed
               ? RESULT_OK
               : error_set(err, "only keyweir starts this program");
}

/* Its links were followed when it was checked. One that is there now was put there since. */
static struct result add_volume(struct share *share, size_t index, struct jail *jail,
                                bool *has_owner, struct error *err)
{
    struct open_how how = {O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int source =
        (int)syscall(SYS_openat2, AT_FDCWD, share->volumes[index], &how, sizeof how);
    bool is_read_only = share->read_only >> index & 1;
    struct stat status;

    if (source < 0 || fstat(source, &status) < 0)
        return error_errno(err, "cannot open the volume %s", share->volumes[index]);
    /* Under sudo, files stay those of the user whose folder it is. */
    if (geteuid() == 0 && !*has_owner && (index == 0 || !is_read_only)) {
        share->host_user = status.st_uid;
        share->host_group = status.st_gid;
        *has_owner = !is_read_only;
    }
    return jail_add(jail, source, arena_printf(&share->arena, SHARE_FOLDER "/%zu", index),
                    MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | (is_read_only ? MOUNT_ATTR_RDONLY : 0),
                    err);
}

static struct result build_jail(struct share *share, int watcher, struct error *err)
{
    struct jail jail = {0};
    bool has_owner = false;

    share->host_user = geteuid();
    share->host_group = getegid();
    TRY(jail_add_program(&jail, share->program, err));
    for (size_t i = 0; share->volumes[i]; i++)
        TRY(add_volume(share, i, &jail, &has_owner, err));
    TRY(jail_enter(&jail, true, err));
    TRY(covers_prepare(&share->covers, err));
    TRY(covers_apply(&share->covers, watcher, err));
    return jail_seal("/", err);
}

/* On top of virtiofsd's own filter. It takes on the identity of whoever asks in the guest, and has
 * only one; so those calls do nothing, and succeed. No file becomes set-user-ID or set-group-ID,
 * which would let others on the host act as this user. */
static struct result filter_syscalls(struct error *err)
{
    static const int pretended[] = {SCMP_SYS(setresuid), SCMP_SYS(setresgid), SCMP_SYS(setgroups),
                                    SCMP_SYS(fchown), SCMP_SYS(fchownat)};
    static const int with_mode[][2] = {{SCMP_SYS(chmod), 1},    {SCMP_SYS(fchmod), 1},
                                       {SCMP_SYS(fchmodat), 2}, {SCMP_SYS(mknod), 1},
                                       {SCMP_SYS(mknodat), 2},  {SCMP_SYS(open), 2},
                                       {SCMP_SYS(openat), 3}};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool is_made =
        filter && seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0) == 0;

    for (size_t i = 0; is_made && i < COUNT_OF(pretended); i++)
        is_made = seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), pretended[i], 0) == 0;
    for (size_t i = 0; i < COUNT_OF(with_mode); i++)
        for (mode_t bit = S_ISGID; is_made && bit <= S_ISUID; bit <<= 1)
            is_made = seccomp_rule_add(
                          filter, SCMP_ACT_ERRNO(EPERM), with_mode[i][0], 1,
                          SCMP_CMP((unsigned)with_mode[i][1], SCMP_CMP_MASKED_EQ, bit, bit)) == 0;
    return is_made && seccomp_load(filter) == 0
               ? RESULT_OK
               : error_set(err, "cannot install the seccomp filter");
}

/* In its own user namespace the host's user is the guest's, and it has no say over the mounts. */
static struct result become_server(struct share *share, int parent, struct error *err)
{
    /* QEMU's old virtiofsd lies in QEMU's folder. The newer one has other options. */
    const char *const old[] = {share->program,
                               "--fd=3",
                               "--rlimit-nofile=0",
                               "-o",
                               ("source=" SHARE_FOLDER
                                ",sandbox=chroot,cache=auto,timeout=" VOLUMES_CACHE_SECONDS
                                ",announce_submounts,log_level=err"),
                               NULL};
    const char *const new[] = {share->program,
                               "--fd=3",
                               ("--shared-dir=" SHARE_FOLDER),
                               "--sandbox=none",
                               "--cache=auto",
                               "--announce-submounts",
                               "--inode-file-handles=never",
                               "--log-level=error",
                               NULL};
    struct rlimit files;

    /* It holds a descriptor for each file that the guest knows of. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if ((geteuid() == 0 && setgroups(0, NULL) < 0 && errno != EPERM) ||
        setgid(share->host_group) < 0 || setuid(share->host_user) < 0 ||
        prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER) < 0)
        return error_errno(err, "cannot make virtiofsd's user namespace");
    TRY(id_map_self(share->guest_user, share->guest_group, share->host_user, share->host_group,
                    err));
    if (result_failed(handover_send(parent, -1)) || result_failed(handover_wait(parent, NULL)) ||
        !keep_capabilities())
        return error_errno(err, "cannot start virtiofsd");
    TRY(filter_syscalls(err));
    execv(share->program, (char **)(strstr(share->program, "/qemu/") ? old : new));
    return error_errno(err, "cannot start %s", share->program);
}

/* When an editor on the host saves a file by renaming another over it, the mount on it goes. */
static struct result keep_covers(const struct share *share, int watcher, pid_t server,
                                 struct error *err)
{
    struct pollfd watched[] = {{pidfd_open(server, 0), POLLIN}, {watcher, POLLIN}};
    char events[65536];

    while (poll(watched, COUNT_OF(watched), -1) > 0 && !watched[0].revents)
        if (read(watcher, events, sizeof events) > 0)
            TRY(covers_apply(&share->covers, watcher, err));
    return RESULT_OK;
}

static struct result run(struct share *share, struct error *err)
{
    int watcher = inotify_init1(IN_CLOEXEC);

    if (watcher < 0)
        return error_errno(
            err, "cannot watch the volumes; raise the sysctl fs.inotify.max_user_instances");
    TRY(read_plan(share, err));
    TRY(build_jail(share, watcher, err));

    int ends[2];
    pid_t server = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;

    if (server <= 0)
        return server ? error_errno(err, "cannot start virtiofsd")
                      : become_server(share, ends[1], err);
    close(ends[1]);
    close(SHARE_FD_LISTENER);
    /* Once it has written its maps: root's could otherwise change the kernel's settings there. */
    if (result_failed(handover_wait(ends[0], NULL)) || result_failed(jail_seal("/proc", err)) ||
        result_failed(handover_send(ends[0], -1)))
        return error_set(err, "cannot jail virtiofsd");
    return keep_covers(share, watcher, server, err);
}

int main(void)
{
    static struct share share;
    struct error err;

    _exit(result_failed(run(&share, &err)) ? error_report(&err) : EXIT_SUCCESS);
}

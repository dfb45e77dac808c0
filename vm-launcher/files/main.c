/* keyweir-share: jails virtiofsd with a guest's volumes, and keeps the covers in them in place. */
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/file.h"
#include "base/handover.h"
#include "base/id_map.h"
#include "base/paths.h"
#include "vm-launcher/files/covers.h"
#include "vm-launcher/jail.h"
#include "vm-launcher/protocol.h"

#define COVER_STORE "/covers"

enum {
    PLAN_SIZE_MAX = 16 << 20
};

struct share {
    struct buffer plan_bytes;
    struct arena arena;
    struct share_plan plan;
    struct cover_store store;
    uid_t host_user;
    gid_t host_group;
};

static struct result read_plan(struct share *share, struct error *err)
{
    TRY(fd_read_all(SHARE_FD_PLAN, "the plan", PLAN_SIZE_MAX, &share->plan_bytes, err));
    close(SHARE_FD_PLAN);
    if (result_failed(
            share_plan_decode(buffer_span(&share->plan_bytes), &share->arena, &share->plan)))
        return error_set(err, "only keyweir starts this program");
    return RESULT_OK;
}

/* The supervisor resolved the volume's links when it checked the path. So a link that is in the
 * path now was put there since, and is refused. */
static struct result add_volume(struct share *share, size_t index, struct jail *jail,
                                bool *has_owner, struct error *err)
{
    const struct shared_volume *volume = &share->plan.volumes[index];
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int source = (int)syscall(SYS_openat2, AT_FDCWD, volume->source, &how, sizeof how);
    bool is_read_only = volume->is_read_only;
    struct stat status;

    if (source < 0 || fstat(source, &status) < 0)
        return error_errno(err, "cannot open the volume %s", volume->source);
    /* Under sudo, new files belong to the owner of the first writable volume. */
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
    TRY(jail_add_program(&jail, share->plan.virtiofsd, err));
    for (size_t i = 0; i < share->plan.volume_count; i++)
        TRY(add_volume(share, i, &jail, &has_owner, err));
    TRY(jail_enter(&jail, JAIL_WITH_PROC, err));
    TRY(folder_make(COVER_STORE, 0755, err));
    TRY(cover_store_open(&share->store, COVER_STORE, err));
    TRY(volume_covers_apply(&share->plan, &share->store, watcher, err));
    return jail_seal("/", err);
}

/* This filter comes on top of virtiofsd's own. virtiofsd switches to the identity of the guest's
 * caller, but its namespace has only one user, so those calls do nothing and succeed. No file may
 * become set-user-ID or set-group-ID, which would let others on the host act as this user. */
static struct result filter_syscalls(struct error *err)
{
    static const int no_op_calls[] = {SCMP_SYS(setresuid), SCMP_SYS(setresgid), SCMP_SYS(setgroups),
                                      SCMP_SYS(fchown), SCMP_SYS(fchownat)};
    static const struct {
        int number;
        unsigned mode_argument;
    } with_mode[] = {{.number = SCMP_SYS(chmod), .mode_argument = 1},
                     {.number = SCMP_SYS(fchmod), .mode_argument = 1},
                     {.number = SCMP_SYS(fchmodat), .mode_argument = 2},
                     {.number = SCMP_SYS(mknod), .mode_argument = 1},
                     {.number = SCMP_SYS(mknodat), .mode_argument = 2},
                     {.number = SCMP_SYS(open), .mode_argument = 2},
                     {.number = SCMP_SYS(openat), .mode_argument = 3}};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool is_built =
        filter && seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0) == 0;

    for (size_t i = 0; is_built && i < COUNT_OF(no_op_calls); i++)
        is_built = seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), no_op_calls[i], 0) == 0;
    for (size_t i = 0; i < COUNT_OF(with_mode); i++)
        for (mode_t bit = S_ISGID; is_built && bit <= S_ISUID; bit <<= 1)
            is_built = seccomp_rule_add(
                           filter, SCMP_ACT_ERRNO(EPERM), with_mode[i].number, 1,
                           SCMP_CMP(with_mode[i].mode_argument, SCMP_CMP_MASKED_EQ, bit, bit)) == 0;
    return is_built && seccomp_load(filter) == 0
               ? RESULT_OK
               : error_set(err, "cannot install the seccomp filter");
}

/* virtiofsd gets a user namespace of its own. There the host's user has the guest's user ID, and no
 * rights over the jail's mounts. */
static struct result become_server(struct share *share, int parent, struct error *err)
{
    /* QEMU's old virtiofsd lies in QEMU's folder. The newer one has other options. */
    const char *const old[] = {share->plan.virtiofsd,
                               "--fd=3",
                               "--rlimit-nofile=0",
                               "-o",
                               ("source=" SHARE_FOLDER
                                ",sandbox=chroot,cache=auto,timeout=" VOLUMES_CACHE_SECONDS
                                ",announce_submounts,log_level=err"),
                               NULL};
    const char *const new[] = {share->plan.virtiofsd,
                               "--fd=3",
                               ("--shared-dir=" SHARE_FOLDER),
                               "--sandbox=none",
                               "--cache=auto",
                               "--announce-submounts",
                               "--inode-file-handles=never",
                               "--log-level=error",
                               NULL};
    struct rlimit files;

    /* virtiofsd holds a descriptor for each file that the guest knows of. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){.rlim_cur = files.rlim_max, .rlim_max = files.rlim_max});
    if ((geteuid() == 0 && setgroups(0, NULL) < 0 && errno != EPERM) ||
        setgid(share->host_group) < 0 || setuid(share->host_user) < 0 ||
        prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER) < 0)
        return error_errno(err, "cannot make virtiofsd's user namespace");
    TRY(id_map_self(share->plan.guest_user, share->plan.guest_group, share->host_user,
                    share->host_group, err));
    if (result_failed(handover_send(parent, -1)) || result_failed(handover_wait(parent, NULL)) ||
        !keep_capabilities())
        return error_errno(err, "cannot start virtiofsd");
    TRY(filter_syscalls(err));
    execv(share->plan.virtiofsd, (char **)(strstr(share->plan.virtiofsd, "/qemu/") ? old : new));
    return error_errno(err, "cannot start %s", share->plan.virtiofsd);
}

/* When an editor on the host saves a file by renaming another over it, the file's cover is lost. */
static void on_volume_changed(evutil_socket_t watcher, short what, void *context)
{
    struct share *share = context;
    char events[65536];
    struct error err;

    (void)what;
    if (read(watcher, events, sizeof events) > 0 &&
        result_failed(volume_covers_apply(&share->plan, &share->store, watcher, &err)))
        _exit(error_report(&err));
}

static void on_server_ended(int status, void *loop)
{
    (void)status;
    event_base_loopbreak(loop);
}

/* Returns when virtiofsd has ended. */
static struct result keep_covers(struct share *share, int watcher, struct child *server,
                                 struct error *err)
{
    struct event_base *loop = event_base_new();
    struct event *changes =
        loop ? event_new(loop, watcher, EV_READ | EV_PERSIST, on_volume_changed, share) : NULL;

    if (!changes || event_add(changes, NULL) < 0)
        return error_no_memory(err);
    TRY(child_watch(server, loop, CHILD_NO_TIME_LIMIT, on_server_ended, loop, err));
    event_base_dispatch(loop);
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
    /* /proc becomes read-only once the server has written its ID maps. Otherwise a server that runs
     * as root could change the kernel's settings there. */
    if (result_failed(handover_wait(ends[0], NULL)) || result_failed(jail_seal("/proc", err)) ||
        result_failed(handover_send(ends[0], -1)))
        return error_set(err, "cannot jail virtiofsd");
    return keep_covers(share, watcher, &(struct child){.pid = server}, err);
}

int main(void)
{
    static struct share share;
    struct error err;

    _exit(result_failed(run(&share, &err)) ? error_report(&err) : EXIT_SUCCESS);
}

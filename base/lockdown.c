/* Drops a process's files, capabilities and system calls. */
#include "base/lockdown.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

DEFINE_OWNED(void, seccomp_release)

static const struct syscall_rule always_allowed[] = {
    /* Descriptors that the process already has. */
    ALLOW_SYSCALL(read),
    ALLOW_SYSCALL(readv),
    ALLOW_SYSCALL(write),
    ALLOW_SYSCALL(writev),
    ALLOW_SYSCALL(close),
    /* malloc(). */
    ALLOW_SYSCALL(brk),
    ALLOW_SYSCALL_WITHOUT(mmap, 2, PROT_EXEC),
    ALLOW_SYSCALL_WITHOUT(mprotect, 2, PROT_EXEC),
    ALLOW_SYSCALL(mremap),
    ALLOW_SYSCALL(munmap),
    ALLOW_SYSCALL(madvise),
    /* The event loop. The clocks are calls only where the vDSO cannot serve them. */
    ALLOW_SYSCALL(epoll_ctl),
    ALLOW_SYSCALL(epoll_wait),
    ALLOW_SYSCALL(epoll_pwait),
    ALLOW_SYSCALL(epoll_pwait2),
    ALLOW_SYSCALL(clock_gettime),
    ALLOW_SYSCALL(gettimeofday),
    ALLOW_SYSCALL(time),
    /* libc's and OpenSSL's locks and random bytes; OpenSSL asks for the pid to notice a fork. */
    ALLOW_SYSCALL(futex),
    ALLOW_SYSCALL(getrandom),
    ALLOW_SYSCALL(getpid),
    ALLOW_SYSCALL(gettid),
    /* Signal handlers, resuming after SIGSTOP, and the end. */
    ALLOW_SYSCALL(rt_sigreturn),
    ALLOW_SYSCALL(rt_sigprocmask),
    ALLOW_SYSCALL(sigaltstack),
    ALLOW_SYSCALL(restart_syscall),
    ALLOW_SYSCALL(exit),
    ALLOW_SYSCALL(exit_group),
};

#ifdef KEYWEIR_SANITIZE
/* LeakSanitizer works through ptrace and /proc, which a locked-down process has lost. */
static bool locked_down;

int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return locked_down;
}

static void stop_leak_checks(void)
{
    locked_down = true;
}
#else
static void stop_leak_checks(void)
{
}
#endif

struct result lockdown_hide_memory(struct error *err)
{
    if (geteuid() != 0)
        stop_leak_checks();
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_errno(err, "cannot keep this process out of core files");
    return RESULT_OK;
}

struct result lockdown_drop_files(struct error *err)
{
    const unsigned long inert = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;

    stop_leak_checks();
    /* Any folder would do as the mount point; /proc is certain to exist. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("empty", "/proc", "tmpfs", inert, "mode=555") < 0 || chdir("/proc") < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(err, "cannot move to an empty root folder");
    return RESULT_OK;
}

/* `kept` has a bit for each capability. */
static struct result limit_capabilities(uint64_t kept, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (syscall(SYS_capget, &header, sets) < 0)
        return error_errno(err, "cannot drop capabilities");
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        uint32_t left = sets[i].permitted & (uint32_t)(kept >> 32 * i);

        sets[i] = (struct __user_cap_data_struct){.effective = left, .permitted = left};
    }
    /* With no_new_privs an exec cannot add to the permitted set, even for root. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, sets) < 0)
        return error_errno(err, "cannot drop capabilities");
    return RESULT_OK;
}

struct result lockdown_drop_capabilities(struct error *err)
{
    return limit_capabilities(0, err);
}

struct result lockdown_keep_only_capability(int capability, struct error *err)
{
    return limit_capabilities(1ULL << capability, err);
}

static int allow(scmp_filter_ctx filter, const struct syscall_rule *rules, size_t count)
{
    int status = 0;

    for (size_t i = 0; i < count && status == 0; i++) {
        struct scmp_arg_cmp condition = {.arg = rules[i].argument,
                                         .op = SCMP_CMP_MASKED_EQ,
                                         .datum_a = rules[i].mask,
                                         .datum_b = rules[i].value};

        status = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, rules[i].number,
                                        rules[i].mask ? 1 : 0, &condition);
    }
    return status;
}

struct result lockdown_filter_syscalls(const struct syscall_rule *rules, size_t count,
                                       struct error *err)
{
    /* Not a kill: libraries try calls that they can do without, such as opening a locale. */
    OWNED(seccomp_release) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int status = filter ? seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) : -ENOMEM;

    stop_leak_checks();
    if (status == 0)
        status = allow(filter, always_allowed, COUNT_OF(always_allowed));
    if (status == 0)
        status = allow(filter, rules, count);
    if (status == 0)
        status = seccomp_load(filter);
    errno = -status;
    return status == 0 ? RESULT_OK : error_errno(err, "cannot install the seccomp filter");
}

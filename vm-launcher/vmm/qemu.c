/* The same kernel and devices under QEMU, for hosts without KVM. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <time.h>
#include <x86intrin.h>

#include "base/child.h"
#include "base/descriptor_path.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/texts.h"
#include "vm-launcher/jail.h"
#include "vm-launcher/vmm/board/disk_failure.h"
#include "vm-launcher/vmm/engine.h"
#include "vm-launcher/vmm/virtio/table.h"

#define KERNEL_PATH "/kernel"
#define INITRD_PATH "/initrd"

/* QEMU inherits our descriptors up to VMM_FD_VOLUMES under the same numbers, and then these. */
enum {
    QEMU_FD_CHANNEL = VMM_FD_VOLUMES + 1,
    QEMU_FD_MONITOR,
    QEMU_FD_COUNT
};

static const struct syscall_rule syscalls[] = {BRIDGE_SYSCALLS};

/* An emulated guest reads the host's TSC, and cannot calibrate it against emulated clocks, so the
 * host measures its rate. Of several readings, the one that was interrupted least is used. */
static void read_clocks(uint64_t *ticks, double *seconds)
{
    uint64_t shortest = UINT64_MAX;

    for (int i = 0; i < 5; i++) {
        struct timespec now;
        uint64_t before = __rdtsc();

        clock_gettime(CLOCK_MONOTONIC_RAW, &now);

        uint64_t taken = __rdtsc() - before;

        if (taken < shortest) {
            shortest = taken;
            *ticks = before + taken / 2;
            *seconds = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
        }
    }
}

static unsigned measure_tsc_khz(void)
{
    uint64_t ticks[2] = {0};
    double seconds[2] = {0};

    read_clocks(&ticks[0], &seconds[0]);
    usleep(3000);
    read_clocks(&ticks[1], &seconds[1]);
    return (unsigned)((double)(ticks[1] - ticks[0]) / (seconds[1] - seconds[0]) / 1000);
}

static void add_machine(const struct vmm_settings *settings, struct buffer *options)
{
    buffer_printf(
        options,
        "-M microvm,acpi=off,pit=on,pic=on,rtc=on,isa-serial=on%s -smp %u -m %uM -accel %s "
        "-nodefaults -no-user-config -display none -no-reboot -serial stdio "
        "-global virtio-mmio.force-legacy=false -kernel " KERNEL_PATH " -initrd " INITRD_PATH " "
        "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny ",
        settings->has_volumes ? ",memory-backend=shared" : "", settings->cpus, settings->memory_mib,
        settings->has_kvm ? "kvm -cpu host,-vmx,-svm" : "tcg,tb-size=256 -cpu max");
}

static void add_devices(const struct vmm_settings *settings, struct buffer *options)
{
    struct virtio_device devices[DEVICES_MAX];
    unsigned count = devices_choose(settings, QEMU_FD_CHANNEL, devices);

    for (unsigned i = 0; i < count; i++)
        devices[i].kind->add_qemu_options(&devices[i], settings, options);
    buffer_printf(options, "-chardev socket,id=monitor,fd=%d -mon chardev=monitor,mode=control ",
                  QEMU_FD_MONITOR);
}

/* The jail has no /proc, because through that QEMU could reopen the shared image for writing. */
static struct result enter_jail(const struct vmm_settings *settings, struct error *err)
{
    static const char *const firmware[] = {"/usr/share/qemu", "/usr/share/seabios",
                                           "/usr/local/share/qemu", NULL};
    struct jail jail = {0};

    /* The kernel is reopened by path, because a descriptor from another mount namespace cannot be
     * mounted in this one. */
    AUTO_FREE char *kernel_path = realpath(descriptor_path_of(VMM_FD_KERNEL).text, NULL);
    AUTO_CLOSE int kernel = kernel_path ? open(kernel_path, O_PATH | O_CLOEXEC) : -1;

    TRY(jail_add(&jail, kernel, KERNEL_PATH, MOUNT_ATTR_RDONLY, err));
    TRY(jail_add_program(&jail, settings->qemu, err));
    TEXTS_FOREACH (folder, firmware)
        TRY(jail_add_path(&jail, folder, MOUNT_ATTR_RDONLY, err));
    TRY(jail_add_path(&jail, "/dev/null", MOUNT_ATTR_RDONLY, err));
    TRY(jail_add_path(&jail, "/dev/urandom", MOUNT_ATTR_RDONLY, err));
    if (settings->has_kvm)
        TRY(jail_add_path(&jail, "/dev/kvm", MOUNT_ATTR_RDONLY, err));
    TRY(jail_enter(&jail, JAIL_WITHOUT_PROC, err));
    TRY(file_copy_sparse(VMM_FD_INITRD, INITRD_PATH, 0444, err));
    return jail_seal("/", err);
}

struct result qemu_start(const struct vmm_settings *settings, int channel, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer options = {0};
    int monitor[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, monitor) < 0)
        return error_errno(err, "cannot make a socket pair");

    const int fds[QEMU_FD_COUNT] = {[STDIN_FILENO] = -1,
                                    [STDOUT_FILENO] = STDERR_FILENO,
                                    [STDERR_FILENO] = STDERR_FILENO,
                                    [VMM_FD_TAP] = VMM_FD_TAP,
                                    [VMM_FD_IMAGE] = VMM_FD_IMAGE,
                                    [VMM_FD_DISK] = VMM_FD_DISK,
                                    [VMM_FD_VOLUMES] = VMM_FD_VOLUMES,
                                    [QEMU_FD_CHANNEL] = channel,
                                    [QEMU_FD_MONITOR] = monitor[1]};
    const char **argv = NULL;
    struct child qemu; /* it is never reaped, since this process ends with it */

    add_machine(settings, &options);
    add_devices(settings, &options);
    texts_add(&arena, &argv, settings->qemu);
    for (struct span words = buffer_span(&options); words.len;)
        texts_add(&arena, &argv, arena_string(&arena, span_split(&words, ' ')));
    texts_add(&arena, &argv, "-append");
    texts_add(&arena, &argv,
              settings->has_kvm
                  ? KERNEL_OPTIONS
                  : arena_printf(&arena, KERNEL_OPTIONS " tsc=reliable tsc_early_khz=%u",
                                 measure_tsc_khz()));
    if (arena.failed || options.failed)
        return error_no_memory(err);
    TRY(enter_jail(settings, err));
    TRY(lockdown_drop_capabilities(err));
    TRY(child_start(
        &qemu, &(struct spawn){.argv = (char **)argv, .fds = fds, .fd_count = COUNT_OF(fds)}, err));
    close(channel);
    close(monitor[1]);
    close_range(VMM_FD_TAP, VMM_FD_KVM, 0);
    TRY(disk_failure_watch_qemu(monitor[0], err));
    /* QEMU runs as the same user, and must not reach the supervisor's descriptors in this
     * process. */
    TRY(lockdown_hide_memory(err));
    return lockdown_filter_syscalls(syscalls, COUNT_OF(syscalls), err);
}

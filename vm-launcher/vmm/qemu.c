/* The same kernel and devices under QEMU's emulation, for hosts without KVM. */
#include <time.h>
#include <x86intrin.h>

#include "base/cleanup.h"
#include "base/lockdown.h"
#include "base/spawn.h"
#include "base/texts.h"
#include "vm-launcher/vmm/engine.h"

/* The descriptors that QEMU gets, as its options below have them. */
enum {
    QEMU_FD_CHANNEL = VMM_FD_KVM,
    QEMU_FD_LOG,
    QEMU_FD_COUNT
};

static const char options[] =
    "-M microvm,acpi=off,pit=on,pic=on,rtc=on,isa-serial=on -accel tcg,tb-size=256 -cpu max "
    "-nodefaults -no-user-config -display none -no-reboot -global virtio-mmio.force-legacy=false "
    "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny "
    "-kernel /proc/self/fd/%d -initrd /proc/self/fd/%d -smp %u -m %uM "
    "-drive if=none,id=root,format=raw,readonly=on,file.locking=off,file.filename=/proc/self/fd/%d "
    "-device virtio-blk-device,drive=root "
    "-netdev tap,id=link,fd=%d -device virtio-net-device,netdev=link "
    "-object rng-builtin,id=random -device virtio-rng-device,rng=random "
    "-chardev socket,id=init,fd=%d -device virtio-serial-device,max_ports=2 "
    "-device virtserialport,chardev=init,nr=1 "
    "-chardev socket,id=log,fd=%d -serial chardev:log";

/* An emulated guest reads the host's counter, and cannot time it well against emulated clocks.
 * Of a few readings, the one that was interrupted least is taken. */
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

struct result qemu_start(const struct machine *machine, const char *program, pid_t *pid,
                         struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_CLOSE int channel = machine->channel;
    AUTO_CLOSE int log = machine->log;
    const int fds[QEMU_FD_COUNT] = {
        -1, log, log, VMM_FD_TAP, VMM_FD_KERNEL, VMM_FD_INITRD, VMM_FD_DISK, channel, log};
    struct span words = span_of(arena_printf(&arena, options, VMM_FD_KERNEL, VMM_FD_INITRD,
                                             machine->cpus, machine->memory_mib, VMM_FD_DISK,
                                             VMM_FD_TAP, QEMU_FD_CHANNEL, QEMU_FD_LOG));
    const char **argv = NULL;

    texts_add(&arena, &argv, program);
    while (words.len)
        texts_add(&arena, &argv, arena_string(&arena, span_split(&words, ' ')));
    texts_add(&arena, &argv, "-append");
    texts_add(
        &arena, &argv,
        arena_printf(&arena, KERNEL_OPTIONS " tsc=reliable tsc_early_khz=%u", measure_tsc_khz()));
    if (arena.failed)
        return error_no_memory(err);
    TRY(lockdown_drop_capabilities(err));
    return spawn_start(&(struct spawn){(char **)argv, NULL, fds, COUNT_OF(fds)}, pid, err);
}

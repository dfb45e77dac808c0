#include "vm-launcher/vmm/x86/cpu.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "vm-launcher/vmm/x86/boot.h"
#include "vm-launcher/vmm/x86/cpuid.h"

enum {
    CR0_PROTECTED = 1,
    FLAGS_ALWAYS_SET = 2,
    /* Linux 5.17 has these, and older headers do not. */
    REQUEST_GUEST_STATE = 0x1025, /* ARCH_REQ_XCOMP_GUEST_PERM */
    STATE_TILE_DATA = 18,
};

enum {
    MSR_MISC_ENABLE = 0x1a0,
    FAST_STRINGS = 1,
    MSR_DEFAULT_MEMORY_TYPE = 0x2ff,
    MEMORY_TYPES_ENABLED = 1 << 11,
    WRITE_BACK = 6,
};

void cpu_request_amx(void)
{
    /* This fails on a host without AMX. cpuid_adapt() then finds that KVM does not offer it. */
    syscall(SYS_arch_prctl, REQUEST_GUEST_STATE, STATE_TILE_DATA);
}

static bool set_cpuid(const struct cpu *cpu, unsigned id)
{
    AUTO_FREE struct kvm_cpuid2 *cpuid =
        calloc(1, sizeof *cpuid + CPUID_LEAVES_MAX * sizeof *cpuid->entries);
    bool has_deadline_timer =
        ioctl(VMM_FD_KVM, KVM_CHECK_EXTENSION, KVM_CAP_TSC_DEADLINE_TIMER) > 0;

    if (!cpuid)
        return false;
    cpuid->nent = CPUID_LEAVES_MAX - CPUID_ADDED_LEAVES;
    if (ioctl(VMM_FD_KVM, KVM_GET_SUPPORTED_CPUID, cpuid) < 0)
        return false;
    cpuid_adapt(cpuid, (struct cpuid_position){.id = id,
                                               .cpu_count = cpu->board->settings->cpus,
                                               .has_deadline_timer = has_deadline_timer});
    return ioctl(cpu->fd, KVM_SET_CPUID2, cpuid) == 0;
}

static bool set_msr_bits(const struct cpu *cpu, uint32_t index, uint64_t bits)
{
    AUTO_FREE struct kvm_msrs *msrs = calloc(1, sizeof *msrs + sizeof *msrs->entries);

    if (!msrs)
        return false;
    msrs->nmsrs = 1;
    msrs->entries[0].index = index;
    errno = ENOTSUP; /* KVM sets no errno; it only returns a lower count */
    if (ioctl(cpu->fd, KVM_GET_MSRS, msrs) != 1)
        return false;
    msrs->entries[0].data |= bits;
    return ioctl(cpu->fd, KVM_SET_MSRS, msrs) == 1;
}

/* Sets the two registers that firmware would. Without the first, Linux does not copy with Intel's
 * fast string instructions. Without the second, all memory counts as uncached. */
static bool set_msrs(const struct cpu *cpu)
{
    return set_msr_bits(cpu, MSR_MISC_ENABLE, FAST_STRINGS) &&
           set_msr_bits(cpu, MSR_DEFAULT_MEMORY_TYPE, MEMORY_TYPES_ENABLED | WRITE_BACK);
}

static bool set_entry_state(const struct cpu *cpu, uint32_t entry)
{
    const struct kvm_segment flat = {.limit = UINT32_MAX, .present = 1, .db = 1, .s = 1, .g = 1};
    struct kvm_regs registers = {.rip = entry, .rbx = BOOT_START_INFO, .rflags = FLAGS_ALWAYS_SET};
    struct kvm_sregs special;

    if (ioctl(cpu->fd, KVM_GET_SREGS, &special) < 0)
        return false;
    special.cs = special.ds = flat;
    special.cs.selector = 0x08;
    special.cs.type = 0xb; /* code */
    special.ds.selector = 0x10;
    special.ds.type = 0x3; /* data */
    special.es = special.fs = special.gs = special.ss = special.ds;
    special.cr0 = CR0_PROTECTED;
    return ioctl(cpu->fd, KVM_SET_SREGS, &special) == 0 &&
           ioctl(cpu->fd, KVM_SET_REGS, &registers) == 0;
}

struct result cpu_open(struct cpu *cpu, int vm, unsigned id, uint32_t entry, struct error *err)
{
    int shared_size = ioctl(VMM_FD_KVM, KVM_GET_VCPU_MMAP_SIZE, 0);

    cpu->fd = ioctl(vm, KVM_CREATE_VCPU, (unsigned long)id);
    if (cpu->fd < 0 || shared_size < 0 ||
        (cpu->run = mmap(NULL, (size_t)shared_size, PROT_READ | PROT_WRITE, MAP_SHARED, cpu->fd,
                         0)) == MAP_FAILED)
        return error_errno(err, "KVM cannot make the microVM's CPU %u", id);
    if (!set_cpuid(cpu, id))
        return error_errno(err, "KVM cannot set the features of CPU %u", id);
    if (!set_msrs(cpu) || (id == 0 && !set_entry_state(cpu, entry)))
        return error_errno(err, "KVM cannot set the registers of CPU %u", id);
    return RESULT_OK;
}

void cpu_explain_exit(const struct kvm_run *run, int failure, char text[static CPU_EXIT_TEXT_SIZE])
{
    const size_t size = CPU_EXIT_TEXT_SIZE;

    /* strerror() could open a file of translations, which the lockdown forbids. */
    if (failure)
        snprintf(text, size, "KVM cannot run the guest: %s (exit reason %u)\n",
                 strerrordesc_np(failure), run->exit_reason);
    else if (run->exit_reason == KVM_EXIT_SHUTDOWN)
        snprintf(text, size, "the guest reset its CPU\n");
    else if (run->exit_reason == KVM_EXIT_FAIL_ENTRY)
        snprintf(text, size,
                 "the CPU refused to enter the guest, for the hardware's reason %#llx\n",
                 run->fail_entry.hardware_entry_failure_reason);
    else if (run->exit_reason == KVM_EXIT_INTERNAL_ERROR)
        snprintf(text, size, "KVM gave up on the guest: internal error %u%s, with %#llx %#llx\n",
                 run->internal.suberror,
                 run->internal.suberror == KVM_INTERNAL_ERROR_EMULATION
                     ? " (an instruction that it cannot emulate)"
                     : "",
                 run->internal.ndata > 0 ? run->internal.data[0] : 0,
                 run->internal.ndata > 1 ? run->internal.data[1] : 0);
    else
        snprintf(text, size, "KVM gave up on the guest, with exit reason %u\n", run->exit_reason);
}

static void stop(const struct cpu *cpu, int failure)
{
    char text[CPU_EXIT_TEXT_SIZE];

    cpu_explain_exit(cpu->run, failure, text);
    board_stop(cpu->board, text);
}

void cpu_run(struct cpu *cpu)
{
    struct kvm_run *run = cpu->run;

    for (;;) {
        if (ioctl(cpu->fd, KVM_RUN, 0) < 0) {
            if (errno == EINTR || errno == EAGAIN)
                continue;
            stop(cpu, errno);
            return;
        }
        if (run->exit_reason == KVM_EXIT_MMIO) {
            board_access_memory(cpu->board, run->mmio.phys_addr, run->mmio.data, run->mmio.len,
                                run->mmio.is_write);
        } else if (run->exit_reason == KVM_EXIT_IO) {
            board_access_port(cpu->board, run->io.port, (uint8_t *)run + run->io.data_offset,
                              (size_t)run->io.size * run->io.count,
                              run->io.direction == KVM_EXIT_IO_OUT);
        } else {
            stop(cpu, 0);
            return;
        }
    }
}

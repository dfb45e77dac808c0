#include "vm-launcher/vmm/cpu.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "vm-launcher/vmm/boot.h"

enum {
    CPUID_ENTRIES_MAX = 256,
    CR0_PROTECTED = 1,
    FLAGS_ALWAYS_SET = 2,
};

/* Each CPU is a package of its own, whatever the host's are, and cannot nest another machine. */
static void adapt_leaf(struct kvm_cpuid_entry2 *leaf, unsigned id, bool has_deadline_timer)
{
    switch (leaf->function) {
    case 1:
        leaf->ebx = (leaf->ebx & 0xffff) | 1 << 16 | id << 24;
        leaf->ecx = (leaf->ecx & ~(1U << 5 /* VMX */)) | 1U << 31 /* hypervisor */ |
                    (uint32_t)has_deadline_timer << 24;
        break;
    case 4:
    case 0x8000001d:
        leaf->eax &= 0x3fff; /* no cache is shared */
        break;
    case 0xb:
    case 0x1f:
        leaf->eax = leaf->ebx = 0;
        leaf->ecx = leaf->index;
        leaf->edx = id;
        break;
    case 0x80000001:
        leaf->ecx &= ~(1U << 2 /* SVM */ | 1U << 22 /* topology extensions */);
        break;
    case 0x80000008:
        leaf->ecx = 0;
        break;
    default:
        break;
    }
}

static bool set_cpuid(const struct cpu *cpu, unsigned id)
{
    AUTO_FREE struct kvm_cpuid2 *cpuid =
        calloc(1, sizeof *cpuid + CPUID_ENTRIES_MAX * sizeof *cpuid->entries);
    bool has_deadline_timer =
        ioctl(VMM_FD_KVM, KVM_CHECK_EXTENSION, KVM_CAP_TSC_DEADLINE_TIMER) > 0;

    if (!cpuid)
        return false;
    cpuid->nent = CPUID_ENTRIES_MAX;
    if (ioctl(VMM_FD_KVM, KVM_GET_SUPPORTED_CPUID, cpuid) < 0)
        return false;
    for (uint32_t i = 0; i < cpuid->nent; i++)
        adapt_leaf(&cpuid->entries[i], id, has_deadline_timer);
    return ioctl(cpu->fd, KVM_SET_CPUID2, cpuid) == 0;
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
                         0)) == MAP_FAILED ||
        !set_cpuid(cpu, id) || (id == 0 && !set_entry_state(cpu, entry)))
        return error_errno(err, "KVM cannot make the microVM's CPU %u", id);
    return RESULT_OK;
}

void cpu_run(struct cpu *cpu)
{
    struct kvm_run *run = cpu->run;

    for (;;) {
        if (ioctl(cpu->fd, KVM_RUN, 0) < 0) {
            if (errno == EINTR || errno == EAGAIN)
                continue;
            board_stop(cpu->board, "KVM cannot run the guest\n");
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
            board_stop(cpu->board, run->exit_reason == KVM_EXIT_SHUTDOWN
                                       ? "the guest reset its CPU\n"
                                       : "KVM gave up on the guest\n");
            return;
        }
    }
}

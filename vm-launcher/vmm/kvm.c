/* The machine on /dev/kvm: a thread for each CPU, and one for each device. */
#include <errno.h>
#include <linux/if_tun.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/lockdown.h"
#include "vm-launcher/vmm/engine.h"
#include "vm-launcher/vmm/x86/boot.h"
#include "vm-launcher/vmm/x86/cpu.h"

#define TSS_ADDRESS 0xfffbd000UL /* Intel's CPUs need three pages in the memory hole */

enum {
    CPUS_MAX = 64,
    HUGE_PAGE_SIZE = 2 << 20,
};

static const struct syscall_rule syscalls[] = {
    /* The CPUs. */
    ALLOW_SYSCALL_WITH(ioctl, 1, KVM_RUN),
    BRIDGE_SYSCALLS,
    /* The disks. */
    ALLOW_SYSCALL(preadv),
    ALLOW_SYSCALL(pwritev),
    ALLOW_SYSCALL(fdatasync),
    /* The network device. */
    ALLOW_SYSCALL_WITH(ioctl, 1, TUNSETOFFLOAD),
    /* Messages to the file server. The flags are fixed, because MSG_FASTOPEN could connect a TCP
     * socket. */
    ALLOW_SYSCALL_WITH(sendmsg, 2, MSG_NOSIGNAL),
};

/* All threads wait here twice: until all have started, and until the process is locked down. */
static pthread_barrier_t lockdown_barrier;

static void wait_for_lockdown(void)
{
    pthread_barrier_wait(&lockdown_barrier);
    pthread_barrier_wait(&lockdown_barrier);
}

static void *cpu_thread(void *cpu)
{
    wait_for_lockdown();
    cpu_run(cpu);
    return NULL;
}

static void *device_thread(void *slot)
{
    wait_for_lockdown();
    slot_serve(slot);
    return NULL;
}

/* The guest pauses when it first touches a page, so huge pages are much faster. Few hosts give huge
 * pages to shared memory, so memory is shared only if the file server needs it. */
static bool map_memory(struct guest_memory *memory, bool is_shared)
{
    char *reservation =
        mmap(NULL, memory->size + HUGE_PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memory->fd = is_shared ? memfd_create("guest", MFD_CLOEXEC) : -1;
    if (reservation == MAP_FAILED || (is_shared && ftruncate(memory->fd, (off_t)memory->size) < 0))
        return false;
    memory->bytes =
        mmap(reservation + -(uintptr_t)reservation % HUGE_PAGE_SIZE, memory->size,
             PROT_READ | PROT_WRITE,
             MAP_FIXED | (is_shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE),
             memory->fd, 0);
    if (memory->bytes == MAP_FAILED)
        return false;
    madvise(memory->bytes, memory->size, MADV_HUGEPAGE);
    return true;
}

static bool add_memory(int vm, const struct guest_memory *memory)
{
    uint64_t low_size = memory_low_size(memory);
    struct kvm_userspace_memory_region low = {.slot = 0,
                                              .flags = 0,
                                              .guest_phys_addr = 0,
                                              .memory_size = low_size,
                                              .userspace_addr = (uintptr_t)memory->bytes};
    struct kvm_userspace_memory_region high = {.slot = 1,
                                               .flags = 0,
                                               .guest_phys_addr = MEMORY_HOLE_END,
                                               .memory_size = memory->size - low_size,
                                               .userspace_addr =
                                                   (uintptr_t)memory->bytes + low_size};

    return ioctl(vm, KVM_SET_USER_MEMORY_REGION, &low) == 0 &&
           (high.memory_size == 0 || ioctl(vm, KVM_SET_USER_MEMORY_REGION, &high) == 0);
}

static struct result build_machine(struct board *board, struct cpu *cpus, struct error *err)
{
    CLEANUP(buffer_free) struct buffer command_line = {0};
    uint32_t entry;

    cpu_request_amx();

    /* A busy host interrupts this call even where there is no signal. */
    int vm = (int)TEMP_FAILURE_RETRY(ioctl(VMM_FD_KVM, KVM_CREATE_VM, 0));

    if (vm < 0)
        return error_errno(err, "KVM cannot make the microVM");
    if (!map_memory(&board->memory, board->settings->has_volumes))
        return error_errno(err, "cannot get the microVM's memory; lower 'memory'");
    if (!add_memory(vm, &board->memory) || ioctl(vm, KVM_SET_TSS_ADDR, TSS_ADDRESS) < 0 ||
        ioctl(vm, KVM_CREATE_IRQCHIP, 0) < 0 ||
        ioctl(vm, KVM_CREATE_PIT2, &(struct kvm_pit_config){.flags = KVM_PIT_SPEAKER_DUMMY}) < 0)
        return error_errno(err, "KVM cannot give the microVM its memory and interrupts");
    buffer_printf(&command_line, KERNEL_OPTIONS);
    TRY(board_open(board, vm, &command_line, err));
    TRY(boot_load(&board->memory, VMM_FD_KERNEL, VMM_FD_INITRD, buffer_text(&command_line), &entry,
                  err));
    boot_describe_cpus(&board->memory, board->settings->cpus);
    for (unsigned id = 0; id < board->settings->cpus; id++) {
        cpus[id].board = board;
        TRY(cpu_open(&cpus[id], vm, id, entry, err));
    }
    close(VMM_FD_KVM);
    close(VMM_FD_KERNEL);
    close(VMM_FD_INITRD);
    close(VMM_FD_SETTINGS);
    return RESULT_OK;
}

struct result kvm_start(const struct vmm_settings *settings, int channel, struct error *err)
{
    static struct board board;
    static struct cpu cpus[CPUS_MAX];
    pthread_t thread;

    if (settings->cpus > CPUS_MAX)
        return error_set(err, "a microVM has at most %d CPUs", CPUS_MAX);
    board.settings = settings;
    board.channel = channel;
    board.memory.size = (uint64_t)settings->memory_mib << 20;
    TRY(lockdown_drop_files(err));
    TRY(lockdown_drop_capabilities(err));
    TRY(build_machine(&board, cpus, err));

    bool started =
        pthread_barrier_init(&lockdown_barrier, NULL, settings->cpus + board.slot_count + 1) == 0;

    for (unsigned i = 0; started && i < board.slot_count; i++)
        started = pthread_create(&thread, NULL, device_thread, &board.slots[i]) == 0;
    for (unsigned id = 0; started && id < settings->cpus; id++)
        started = pthread_create(&thread, NULL, cpu_thread, &cpus[id]) == 0;
    if (!started)
        return error_set(err, "cannot start the microVM's threads");
    pthread_barrier_wait(&lockdown_barrier);
    TRY(lockdown_filter_syscalls(syscalls, COUNT_OF(syscalls), err));
    pthread_barrier_wait(&lockdown_barrier);
    return RESULT_OK;
}

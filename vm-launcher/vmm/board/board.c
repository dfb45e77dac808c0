#include "vm-launcher/vmm/board/board.h"

#include <linux/kvm.h>
#include <linux/serial_reg.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "vm-launcher/vmm/board/disk_failure.h"

#define FIRST_WINDOW 0xd0000000ULL

enum {
    FIRST_INTERRUPT = 5,
    SERIAL_PORT = 0x3f8,
    WINDOWS_MEMORY_SLOT = 2,
    ISA_INTERRUPT_COUNT = 16,
};

_Static_assert(FIRST_INTERRUPT + DEVICES_MAX <= ISA_INTERRUPT_COUNT,
               "each device needs an interrupt line");

/* Returns an eventfd that KVM signals when the guest writes to `address`, or -1. If `value` is
 * given, only a write of that value counts. */
static int open_doorbell(int vm, uint64_t address, const uint32_t *value)
{
    struct kvm_ioeventfd doorbell = {.datamatch = value ? *value : 0,
                                     .addr = address,
                                     .len = sizeof *value,
                                     .fd = eventfd(0, EFD_NONBLOCK),
                                     .flags = value ? KVM_IOEVENTFD_FLAG_DATAMATCH : 0};

    return ioctl(vm, KVM_IOEVENTFD, &doorbell) == 0 ? doorbell.fd : -1;
}

static bool connect_slot(struct slot *slot, int vm, uint64_t window, unsigned line)
{
    struct virtio_device *device = &slot->device;
    bool is_served_elsewhere = !device->kind->serve;

    device->interrupt = eventfd(0, EFD_NONBLOCK);
    slot->doorbell = is_served_elsewhere
                         ? eventfd(0, EFD_NONBLOCK)
                         : open_doorbell(vm, window + VIRTIO_MMIO_QUEUE_NOTIFY, NULL);
    for (uint32_t ring = 0; is_served_elsewhere && ring < device->kind->ring_count; ring++)
        if ((device->ring_doorbells[ring] =
                 open_doorbell(vm, window + VIRTIO_MMIO_QUEUE_NOTIFY, &ring)) < 0)
            return false;
    /* Nothing reads the eventfd for interrupt acknowledgements. It exists so that KVM absorbs them
     * without an exit to this process. */
    return slot->doorbell >= 0 &&
           open_doorbell(vm, window + VIRTIO_MMIO_INTERRUPT_ACK, NULL) >= 0 &&
           ioctl(vm, KVM_IRQFD,
                 &(struct kvm_irqfd){.fd = (uint32_t)device->interrupt, .gsi = line}) == 0;
}

struct result board_open(struct board *board, int vm, struct buffer *command_line,
                         struct error *err)
{
    struct virtio_device wanted[DEVICES_MAX];

    board->slot_count = devices_choose(board->settings, board->channel, wanted);

    const size_t size = (size_t)board->slot_count * DEVICE_WINDOW_SIZE;
    char *windows = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    /* The registers are mapped read-only, so the guest reads them directly and only writes trap. */
    if (windows == MAP_FAILED ||
        ioctl(vm, KVM_SET_USER_MEMORY_REGION,
              &(struct kvm_userspace_memory_region){.slot = WINDOWS_MEMORY_SLOT,
                                                    .flags = KVM_MEM_READONLY,
                                                    .guest_phys_addr = FIRST_WINDOW,
                                                    .memory_size = size,
                                                    .userspace_addr = (uintptr_t)windows}) < 0)
        return error_errno(err, "cannot map the microVM's devices");
    for (unsigned i = 0; i < board->slot_count; i++) {
        struct slot *slot = &board->slots[i];
        size_t offset = (size_t)i * DEVICE_WINDOW_SIZE;

        *slot =
            (struct slot){.lock = PTHREAD_MUTEX_INITIALIZER, .board = board, .device = wanted[i]};
        if (!device_open(&slot->device, &board->memory, windows + offset) ||
            !connect_slot(slot, vm, FIRST_WINDOW + offset, FIRST_INTERRUPT + i))
            return error_errno(err, "cannot set up the microVM's devices");
        buffer_printf(command_line, " virtio_mmio.device=4K@%#llx:%u", FIRST_WINDOW + offset,
                      FIRST_INTERRUPT + i);
    }
    return RESULT_OK;
}

/* The log is non-blocking, and what does not fit is dropped. */
static void add_to_log(const void *bytes, size_t len)
{
    if (write(STDERR_FILENO, bytes, len) < 0)
        return;
}

void board_stop(struct board *board, const char *why)
{
    /* Shutting the channel down breaks the console device, which then calls this again. */
    if (atomic_exchange(&board->is_stopped, true))
        return;
    add_to_log(why, strlen(why));
    shutdown(board->channel, SHUT_RDWR);
}

void slot_serve(struct slot *slot)
{
    struct virtio_device *device = &slot->device;

    for (;;) {
        pthread_mutex_lock(&slot->lock);

        struct device_wait wait = device_serve(device);
        bool is_broken = device->is_broken;

        pthread_mutex_unlock(&slot->lock);
        if (is_broken)
            break;

        struct pollfd watched[] = {{.fd = slot->doorbell, .events = POLLIN},
                                   {.fd = wait.events ? device->fd : -1, .events = wait.events}};

        poll(watched, COUNT_OF(watched), wait.ms ? (int)wait.ms : -1);
        if (watched[0].revents)
            eventfd_read(slot->doorbell, &(eventfd_t){0});
    }
    if (device->write_error)
        disk_failure_report(span_of(strerror(device->write_error)));
    else
        board_stop(slot->board, "the guest wrote nonsense to a virtio device\n");
}

void board_access_memory(struct board *board, uint64_t address, void *data, size_t len,
                         bool is_write)
{
    uint64_t index = (address - FIRST_WINDOW) / DEVICE_WINDOW_SIZE;
    uint64_t offset = address % DEVICE_WINDOW_SIZE;
    uint32_t value;

    if (!is_write)
        memset(data, 0xff, len);
    if (!is_write || index >= board->slot_count || len != sizeof value)
        return;

    struct slot *slot = &board->slots[index];

    memcpy(&value, data, sizeof value);
    pthread_mutex_lock(&slot->lock);
    device_write(&slot->device, offset, value);
    pthread_mutex_unlock(&slot->lock);
    /* A driver may have filled its rings before it said that it was ready. */
    if (offset == VIRTIO_MMIO_STATUS && value & VIRTIO_CONFIG_S_DRIVER_OK)
        eventfd_write(slot->doorbell, 1);
}

/* Emulates just enough of a serial port for the kernel's messages. It only transmits, and is never
 * busy. */
void board_access_port(struct board *board, uint16_t port, uint8_t *data, size_t len, bool is_write)
{
    _Atomic uint8_t *registers = board->serial_registers;
    unsigned index = (unsigned)port - SERIAL_PORT;

    if (index >= COUNT_OF(board->serial_registers) || len != 1) {
        if (!is_write)
            memset(data, 0xff, len);
    } else if (!is_write) {
        *data = index == UART_LSR   ? UART_LSR_TEMT | UART_LSR_THRE
                : index == UART_IIR ? UART_IIR_NO_INT
                                    : registers[index];
    } else if (index != UART_TX || registers[UART_LCR] & UART_LCR_DLAB) {
        registers[index] = *data;
    } else {
        add_to_log(data, 1);
    }
}

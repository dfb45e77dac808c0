#include "vm-launcher/vmm/board.h"

#include <linux/kvm.h>
#include <linux/serial_reg.h>
#include <linux/virtio_mmio.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define FIRST_WINDOW 0xd0000000ULL

enum {
    FIRST_INTERRUPT = 5,
    SERIAL_PORT = 0x3f8
};

struct result board_open(struct board *board, int vm, struct buffer *command_line,
                         struct error *err)
{
    const struct {
        const struct device_kind *kind;
        int fd;
    } wanted[BOARD_DEVICE_COUNT] = {{&virtio_block, VMM_FD_DISK},
                                    {&virtio_net, VMM_FD_TAP},
                                    {&virtio_console, board->machine.channel},
                                    {&virtio_rng, -1}};

    pthread_mutex_init(&board->lock, NULL);
    board->doorbell = eventfd(0, EFD_NONBLOCK);
    for (unsigned i = 0; i < BOARD_DEVICE_COUNT; i++) {
        struct device *device = &board->devices[i];
        unsigned long long window = FIRST_WINDOW + i * (uint64_t)DEVICE_WINDOW_SIZE;

        *device = (struct device){wanted[i].kind, &board->memory, wanted[i].fd};
        board->interrupts[i] = eventfd(0, EFD_NONBLOCK);
        if ((device->kind->open && !device->kind->open(device)) ||
            ioctl(vm, KVM_IRQFD,
                  &(struct kvm_irqfd){(uint32_t)board->interrupts[i], FIRST_INTERRUPT + i}) < 0 ||
            ioctl(vm, KVM_IOEVENTFD,
                  &(struct kvm_ioeventfd){.addr = window + VIRTIO_MMIO_QUEUE_NOTIFY,
                                          .len = sizeof(uint32_t),
                                          .fd = board->doorbell}) < 0)
            return error_errno(err, "cannot set up the microVM's devices");
        buffer_printf(command_line, " virtio_mmio.device=4K@%#llx:%u", window, FIRST_INTERRUPT + i);
    }
    return RESULT_OK;
}

void board_stop(struct board *board, const char *why)
{
    send(board->machine.log, why, strlen(why), MSG_DONTWAIT);
    shutdown(board->machine.channel, SHUT_RDWR);
}

void board_serve(struct board *board)
{
    struct pollfd watched[BOARD_DEVICE_COUNT + 1] = {
        [BOARD_DEVICE_COUNT] = {board->doorbell, POLLIN}};

    for (bool is_broken = false; !is_broken; poll(watched, COUNT_OF(watched), is_broken ? 0 : -1)) {
        eventfd_read(board->doorbell, &(eventfd_t){0});
        pthread_mutex_lock(&board->lock);
        for (size_t i = 0; i < BOARD_DEVICE_COUNT; i++) {
            struct device *device = &board->devices[i];

            watched[i].events = device_is_active(device) ? device->kind->serve(device) : 0;
            watched[i].fd = watched[i].events ? device->fd : -1;
            if (device->owes_interrupt)
                eventfd_write(board->interrupts[i], 1);
            device->owes_interrupt = false;
            is_broken |= device->is_broken;
        }
        pthread_mutex_unlock(&board->lock);
    }
    board_stop(board, "the guest wrote nonsense to a virtio device\n");
}

void board_access_memory(struct board *board, uint64_t address, void *data, size_t len,
                         bool is_write)
{
    uint64_t index = (address - FIRST_WINDOW) / DEVICE_WINDOW_SIZE;
    uint64_t offset = address % DEVICE_WINDOW_SIZE;

    if (index >= BOARD_DEVICE_COUNT) {
        if (!is_write)
            memset(data, 0xff, len);
        return;
    }
    pthread_mutex_lock(&board->lock);
    device_access(&board->devices[index], offset, data, len, is_write);
    pthread_mutex_unlock(&board->lock);
    /* A driver may have filled its rings before it said that it was ready. */
    if (is_write && offset == VIRTIO_MMIO_STATUS)
        eventfd_write(board->doorbell, 1);
}

/* As much of a serial port as the kernel's messages need: it sends, and is never busy. */
void board_access_port(struct board *board, uint16_t port, uint8_t *data, size_t len, bool is_write)
{
    uint8_t *registers = board->serial_registers;
    unsigned index = (unsigned)port - SERIAL_PORT;

    if (index >= sizeof board->serial_registers || len != 1) {
        if (!is_write)
            memset(data, 0xff, len);
        return;
    }
    pthread_mutex_lock(&board->lock);
    if (!is_write)
        *data = index == UART_LSR   ? UART_LSR_TEMT | UART_LSR_THRE
                : index == UART_IIR ? UART_IIR_NO_INT
                                    : registers[index];
    else if (index != UART_TX || registers[UART_LCR] & UART_LCR_DLAB)
        registers[index] = *data;
    else
        send(board->machine.log, data, 1, MSG_DONTWAIT);
    pthread_mutex_unlock(&board->lock);
}

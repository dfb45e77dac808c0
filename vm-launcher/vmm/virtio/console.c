/* The channel to the guest's init. It is port 1 of a multiport console, since port 0 would be a
 * terminal, which is slow and changes bytes. */

#include <linux/virtio_console.h>
#include <poll.h>

#include "vm-launcher/vmm/virtio/table.h"

enum {
    PORT = 1,
    RING_SIZE = 64,
};

enum {
    RING_CONTROL_RECEIVE = 2,
    RING_CONTROL_TRANSMIT,
    RING_RECEIVE,
    RING_TRANSMIT,
    RING_COUNT
};

/* Indexes of the state's `kind_data`. */
enum {
    PENDING_EVENT, /* the control message that the driver waits for, or 0 */
    WRITTEN,       /* bytes of the oldest outgoing request that have been written */
};

static bool open_console(struct virtio_device *device)
{
    struct virtio_console_config config = {.max_nr_ports = PORT + 1};

    device_configure(device, &config, sizeof config);
    return true;
}

static void serve_control(struct virtio_device *device)
{
    uint64_t *pending = &device->state.kind_data[PENDING_EVENT];
    struct virtio_console_control message;
    struct descriptor_chain chain;

    while (device_peek(device, RING_CONTROL_TRANSMIT, &chain)) {
        if (!vectors_read(&chain.readable, &message, sizeof message))
            device->is_broken = true;
        else if (message.event == VIRTIO_CONSOLE_DEVICE_READY)
            *pending = VIRTIO_CONSOLE_PORT_ADD;
        else if (message.event == VIRTIO_CONSOLE_PORT_READY)
            *pending = VIRTIO_CONSOLE_PORT_OPEN;
        device_complete(device, RING_CONTROL_TRANSMIT, &chain, 0);
    }
    if (*pending && device_peek(device, RING_CONTROL_RECEIVE, &chain)) {
        message =
            (struct virtio_console_control){.id = PORT, .event = (uint16_t)*pending, .value = 1};
        device->is_broken |= !vectors_write(&chain.writable, &message, sizeof message);
        device_complete(device, RING_CONTROL_RECEIVE, &chain, sizeof message);
        *pending = 0;
    }
}

static short transmit(struct virtio_device *device)
{
    uint64_t *written = &device->state.kind_data[WRITTEN];

    for (struct descriptor_chain chain; device_peek(device, RING_TRANSMIT, &chain);) {
        vectors_skip(&chain.readable, *written);

        ssize_t len = writev(device->fd, chain.readable.items, (int)chain.readable.count);

        *written += len > 0 ? (size_t)len : 0;
        if (len != (ssize_t)vectors_size(chain.readable))
            return POLLOUT;
        *written = 0;
        device_complete(device, RING_TRANSMIT, &chain, 0);
    }
    return 0;
}

static short receive(struct virtio_device *device)
{
    for (struct descriptor_chain chain; device_peek(device, RING_RECEIVE, &chain);) {
        ssize_t len = readv(device->fd, chain.writable.items, (int)chain.writable.count);

        device->is_broken |= len == 0;
        if (len <= 0)
            return POLLIN;
        device_complete(device, RING_RECEIVE, &chain, (size_t)len);
    }
    return 0;
}

static struct device_wait serve_console(struct virtio_device *device)
{
    serve_control(device);
    return (struct device_wait){.events = (short)(transmit(device) | receive(device))};
}

static void add_console_to_qemu(const struct virtio_device *device,
                                const struct vmm_settings *settings, struct buffer *options)
{
    (void)settings;
    buffer_printf(options,
                  "-chardev socket,id=init,fd=%d -device virtio-serial-device,max_ports=%d "
                  "-device virtserialport,chardev=init,nr=%d ",
                  device->fd, PORT + 1, PORT);
}

const struct device_kind virtio_console = {
    .id = VIRTIO_ID_CONSOLE,
    .features = 1 << VIRTIO_CONSOLE_F_MULTIPORT,
    .ring_count = RING_COUNT,
    .ring_size = RING_SIZE,
    .open = open_console,
    .serve = serve_console,
    .add_qemu_options = add_console_to_qemu,
};

/* The link to the gate. Packets and their virtio headers pass between rings and TAP as they are. */
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "vm-launcher/vmm/virtio/table.h"

enum {
    RING_RECEIVE,
    RING_TRANSMIT,
    RING_COUNT
};

enum {
    RING_SIZE = 64 /* the guest sets aside 68 KiB for each packet that it can receive */
};

#define RECEIVE_OFFLOADS \
    (1 << VIRTIO_NET_F_GUEST_CSUM | 1 << VIRTIO_NET_F_GUEST_TSO4 | 1 << VIRTIO_NET_F_GUEST_TSO6)
#define TRANSMIT_OFFLOADS \
    (1 << VIRTIO_NET_F_CSUM | 1 << VIRTIO_NET_F_HOST_TSO4 | 1 << VIRTIO_NET_F_HOST_TSO6)

static bool open_net(struct virtio_device *device)
{
    static const uint8_t hardware_address[ETH_ALEN] = {0x02, 'k', 'w', 'e', 'i', 'r'};

    device_configure(device, hardware_address, sizeof hardware_address);
    return ioctl(device->fd, TUNSETVNETHDRSZ, &(int){sizeof(struct virtio_net_hdr_v1)}) == 0;
}

static void activate_net(struct virtio_device *device)
{
    bool takes_offloads = (device->state.driver_features & RECEIVE_OFFLOADS) == RECEIVE_OFFLOADS;

    ioctl(device->fd, TUNSETOFFLOAD, takes_offloads ? TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 : 0);
}

static struct device_wait serve_net(struct virtio_device *device)
{
    struct descriptor_chain chain;

    /* A packet that the TAP refuses is lost, as on a wire. */
    while (device_peek(device, RING_TRANSMIT, &chain)) {
        ssize_t ignored = writev(device->fd, chain.readable.items, (int)chain.readable.count);

        (void)ignored;
        device_complete(device, RING_TRANSMIT, &chain, 0);
    }
    while (device_peek(device, RING_RECEIVE, &chain)) {
        size_t room = vectors_size(chain.writable);
        ssize_t len = readv(device->fd, chain.writable.items, (int)chain.writable.count);

        device->is_broken |= room < sizeof(struct virtio_net_hdr_v1);
        if (len <= 0)
            return (struct device_wait){.events = POLLIN};
        vectors_skip(&chain.writable, offsetof(struct virtio_net_hdr_v1, num_buffers));
        vectors_write(&chain.writable, &(uint16_t){1}, sizeof(uint16_t));
        device_complete(device, RING_RECEIVE, &chain, (size_t)len < room ? (size_t)len : room);
    }
    return (struct device_wait){0};
}

static void add_net_to_qemu(const struct virtio_device *device, const struct vmm_settings *settings,
                            struct buffer *options)
{
    (void)settings;
    buffer_printf(options, "-netdev tap,id=link,fd=%d -device virtio-net-device,netdev=link ",
                  device->fd);
}

const struct device_kind virtio_net = {
    .id = VIRTIO_ID_NET,
    .features = 1 << VIRTIO_NET_F_MAC | RECEIVE_OFFLOADS | TRANSMIT_OFFLOADS,
    .ring_count = RING_COUNT,
    .ring_size = RING_SIZE,
    .open = open_net,
    .activate = activate_net,
    .serve = serve_net,
    .add_qemu_options = add_net_to_qemu,
};

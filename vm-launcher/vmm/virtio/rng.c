/* Random bytes for the guest's kernel. */
#include <linux/virtio_ids.h>
#include <sys/random.h>

#include "vm-launcher/vmm/virtio/table.h"

static struct device_wait serve_rng(struct virtio_device *device)
{
    for (struct descriptor_chain chain; device_peek(device, 0, &chain);) {
        char bytes[256];
        size_t wanted = vectors_size(chain.writable);
        ssize_t got = getrandom(bytes, wanted < sizeof bytes ? wanted : sizeof bytes, 0);
        size_t len = got > 0 ? (size_t)got : 0;

        vectors_write(&chain.writable, bytes, len);
        device_complete(device, 0, &chain, len);
    }
    return (struct device_wait){0};
}

static void add_rng_to_qemu(const struct virtio_device *device, const struct vmm_settings *settings,
                            struct buffer *options)
{
    (void)device, (void)settings;
    buffer_printf(options, "-object rng-builtin,id=random -device virtio-rng-device,rng=random ");
}

const struct device_kind virtio_rng = {
    .id = VIRTIO_ID_RNG,
    .ring_count = 1,
    .ring_size = 1,
    .serve = serve_rng,
    .add_qemu_options = add_rng_to_qemu,
};

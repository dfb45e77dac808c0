/* The image, as a read-only disk. */
#include <linux/virtio_blk.h>
#include <linux/virtio_ids.h>
#include <sys/stat.h>

#include "vm-launcher/vmm/virtio/device.h"

enum {
    SECTOR_SIZE = 512
};

static bool open_block(struct device *device)
{
    struct stat status;

    if (fstat(device->fd, &status) < 0)
        return false;

    /* A request also takes a descriptor each for its header and its status. */
    struct virtio_blk_config config = {.capacity = (uint64_t)status.st_size / SECTOR_SIZE,
                                       .seg_max = RING_SIZE_MAX / 2 - 2};

    memcpy(device->config, &config, sizeof device->config);
    return true;
}

static short serve_block(struct device *device)
{
    for (struct chain chain; device_peek(device, 0, &chain);) {
        struct vectors data = chain.writable;
        struct virtio_blk_outhdr request;

        if (!vectors_read(&chain.readable, &request, sizeof request) || data.count == 0 ||
            data.items[data.count - 1].iov_len == 0) {
            device->is_broken = true;
            break;
        }

        struct iovec *last = &data.items[data.count - 1];
        uint8_t *status = (uint8_t *)last->iov_base + --last->iov_len;
        size_t size = vectors_size(data);

        if (request.type != VIRTIO_BLK_T_IN)
            *status = request.type == VIRTIO_BLK_T_OUT ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_UNSUPP;
        else if (request.sector > INT64_MAX / SECTOR_SIZE ||
                 preadv(device->fd, data.items, (int)data.count,
                        (off_t)(request.sector * SECTOR_SIZE)) != (ssize_t)size)
            *status = VIRTIO_BLK_S_IOERR;
        else
            *status = VIRTIO_BLK_S_OK;
        device_complete(device, 0, &chain, size + 1);
    }
    return 0;
}

const struct device_kind virtio_block = {
    VIRTIO_ID_BLOCK, 1 << VIRTIO_BLK_F_RO | 1 << VIRTIO_BLK_F_SEG_MAX, 1, open_block, NULL,
    serve_block};

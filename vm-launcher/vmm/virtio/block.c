/* The block devices: the image, which is read-only, and the writable disk. */
#include <errno.h>
#include <linux/virtio_blk.h>
#include <linux/virtio_ids.h>
#include <unistd.h>

#include "base/clock.h"
#include "vm-launcher/vmm/virtio/table.h"

#define SEGMENTS (1 << VIRTIO_BLK_F_SEG_MAX)

enum {
    RING_SIZE = 512,
    SECTOR_SIZE = 512,
    BURST_US = 100 * 1000,
};

/* Indexes of the device's `persistent_data`. */
enum {
    SECTOR_COUNT,
    THROTTLED_UNTIL_US, /* when the rate limit catches up with the bytes transferred */
};

static bool open_block(struct virtio_device *device)
{
    off_t size = lseek(device->fd, 0, SEEK_END);
    /* A request also takes a descriptor each for its header and its status. */
    struct virtio_blk_config config = {.capacity = (uint64_t)size / SECTOR_SIZE,
                                       .seg_max = device->kind->ring_size - 2};

    device->persistent_data[SECTOR_COUNT] = config.capacity;
    device_configure(device, &config, sizeof config);
    return size >= 0;
}

/* The guest never learns of a failed write. vmm/board/disk_failure.h says why. */
static uint8_t write_status_for(struct virtio_device *device, bool is_written)
{
    if (is_written)
        return VIRTIO_BLK_S_OK;
    device->write_error = errno;
    device->is_broken = true;
    return VIRTIO_BLK_S_IOERR;
}

/* A write that fills the host's disk is only cut short. The next one fails with the cause. */
static bool write_all(int fd, struct vectors data, off_t offset)
{
    for (ssize_t len; vectors_size(data); offset += len) {
        errno = EIO;
        if ((len = pwritev(fd, data.items, (int)data.count, offset)) <= 0)
            return false;
        vectors_skip(&data, (size_t)len);
    }
    return true;
}

static uint8_t transfer(struct virtio_device *device, const struct virtio_blk_outhdr *request,
                        struct vectors data)
{
    uint64_t sectors = device->persistent_data[SECTOR_COUNT];
    size_t size = vectors_size(data);
    off_t offset = (off_t)(request->sector * SECTOR_SIZE);

    /* A write past the end would let the disk outgrow its quota. */
    if (request->sector > sectors || size > (sectors - request->sector) * SECTOR_SIZE)
        return VIRTIO_BLK_S_IOERR;
    if (device->rate)
        device->persistent_data[THROTTLED_UNTIL_US] +=
            (uint64_t)((double)size * 1e6 / (double)device->rate);
    if (request->type == VIRTIO_BLK_T_OUT)
        return write_status_for(device, write_all(device->fd, data, offset));
    return preadv(device->fd, data.items, (int)data.count, offset) == (ssize_t)size
               ? VIRTIO_BLK_S_OK
               : VIRTIO_BLK_S_IOERR;
}

static void serve_request(struct virtio_device *device, struct descriptor_chain *chain)
{
    struct vectors *writable = &chain->writable;
    struct virtio_blk_outhdr request;

    if (!vectors_read(&chain->readable, &request, sizeof request) || writable->count == 0 ||
        writable->items[writable->count - 1].iov_len == 0) {
        device->is_broken = true;
        return;
    }

    struct iovec *last = &writable->items[writable->count - 1];
    uint8_t *status = (uint8_t *)last->iov_base + --last->iov_len;

    if (request.type == VIRTIO_BLK_T_IN)
        *status = transfer(device, &request, *writable);
    else if (request.type == VIRTIO_BLK_T_OUT && device->kind != &virtio_image)
        *status = transfer(device, &request, chain->readable);
    else if (request.type == VIRTIO_BLK_T_FLUSH && device->kind == &virtio_kept_disk)
        *status = write_status_for(device, fdatasync(device->fd) == 0);
    else
        *status = request.type == VIRTIO_BLK_T_OUT ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_UNSUPP;
    if (!device->is_broken)
        device_complete(device, 0, chain, vectors_size(*writable) + 1);
}

/* How long the next request must wait. */
static unsigned throttle_ms(struct virtio_device *device)
{
    uint64_t *throttled_until = &device->persistent_data[THROTTLED_UNTIL_US];
    uint64_t now = device->rate ? clock_ms() * 1000 : 0;

    if (*throttled_until < now)
        *throttled_until = now;
    return *throttled_until > now + BURST_US
               ? (unsigned)((*throttled_until - now - BURST_US) / 1000 + 1)
               : 0;
}

static struct device_wait serve_block(struct virtio_device *device)
{
    struct device_wait wait = {0};

    for (struct descriptor_chain chain;
         !(wait.ms = throttle_ms(device)) && device_peek(device, 0, &chain);)
        serve_request(device, &chain);
    return wait;
}

static void add_image_to_qemu(const struct virtio_device *device,
                              const struct vmm_settings *settings, struct buffer *options)
{
    (void)settings;
    buffer_printf(options,
                  "-add-fd fd=%d,set=1 -device virtio-blk-device,drive=image "
                  "-drive if=none,id=image,format=raw,file.locking=off,file.filename=/dev/fdset/1,"
                  "readonly=on ",
                  device->fd);
}

static void add_disk_to_qemu(const struct virtio_device *device,
                             const struct vmm_settings *settings, struct buffer *options)
{
    buffer_printf(options,
                  "-add-fd fd=%d,set=2 -device virtio-blk-device,drive=disk "
                  "-drive if=none,id=disk,format=raw,file.locking=off,file.filename=/dev/fdset/2,"
                  "auto-read-only=off,werror=stop,cache=%s,throttling.bps-total=%llu ",
                  device->fd, settings->is_disk_kept ? "writeback" : "unsafe",
                  (unsigned long long)device->rate);
}

const struct device_kind virtio_image = {
    .id = VIRTIO_ID_BLOCK,
    .features = SEGMENTS | 1 << VIRTIO_BLK_F_RO,
    .ring_count = 1,
    .ring_size = RING_SIZE,
    .open = open_block,
    .serve = serve_block,
    .add_qemu_options = add_image_to_qemu,
};

const struct device_kind virtio_scratch_disk = {
    .id = VIRTIO_ID_BLOCK,
    .features = SEGMENTS,
    .ring_count = 1,
    .ring_size = RING_SIZE,
    .open = open_block,
    .serve = serve_block,
    .add_qemu_options = add_disk_to_qemu,
};

const struct device_kind virtio_kept_disk = {
    .id = VIRTIO_ID_BLOCK,
    .features = SEGMENTS | 1 << VIRTIO_BLK_F_FLUSH,
    .ring_count = 1,
    .ring_size = RING_SIZE,
    .open = open_block,
    .serve = serve_block,
    .add_qemu_options = add_disk_to_qemu,
};

/* How the block device treats writes and flushes that fail on the host. */
#include <errno.h>
#include <linux/virtio_blk.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "tests/unit/unit.h"
#include "vm-launcher/vmm/virtio/table.h"

enum {
    RING_SIZE = 4,
    AVAILABLE_AT = 128,
    USED_AT = 256,
    HEADER_AT = 512,
    STATUS_AT = 1024,
    DATA_AT = 4096,
    DATA_SIZE = 8192,
    UNANSWERED = -1,
};

/* Sends one request to a new kept disk on `fd`, and returns the status that the guest gets. */
static int request(int fd, uint32_t type, int *write_error)
{
    static _Alignas(16) char bytes[DATA_AT + DATA_SIZE];
    static _Alignas(16) char window[DEVICE_WINDOW_SIZE];
    const struct guest_memory memory = {.bytes = bytes, .size = sizeof bytes};
    AUTO_CLOSE int interrupt = eventfd(0, EFD_NONBLOCK);
    struct virtio_device device = {.kind = &virtio_kept_disk, .fd = fd, .interrupt = interrupt};
    struct vring_desc *descriptors = (void *)bytes;

    memset(bytes, 0, DATA_AT);
    memset(bytes + DATA_AT, 'x', DATA_SIZE);
    device_open(&device, &memory, window);
    device_write(&device, VIRTIO_MMIO_QUEUE_NUM, RING_SIZE);
    device_write(&device, VIRTIO_MMIO_QUEUE_AVAIL_LOW, AVAILABLE_AT);
    device_write(&device, VIRTIO_MMIO_QUEUE_USED_LOW, USED_AT);
    device_write(&device, VIRTIO_MMIO_QUEUE_READY, 1);
    device_write(&device, VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
    *(struct virtio_blk_outhdr *)(bytes + HEADER_AT) = (struct virtio_blk_outhdr){.type = type};
    descriptors[0] = (struct vring_desc){.addr = HEADER_AT,
                                         .len = sizeof(struct virtio_blk_outhdr),
                                         .flags = VRING_DESC_F_NEXT,
                                         .next = type == VIRTIO_BLK_T_OUT ? 1 : 2};
    descriptors[1] = (struct vring_desc){
        .addr = DATA_AT, .len = DATA_SIZE, .flags = VRING_DESC_F_NEXT, .next = 2};
    descriptors[2] = (struct vring_desc){.addr = STATUS_AT, .len = 1, .flags = VRING_DESC_F_WRITE};
    ((struct vring_avail *)(bytes + AVAILABLE_AT))->idx = 1;
    device_serve(&device);
    *write_error = device.write_error;
    return ((struct vring_used *)(bytes + USED_AT))->idx ? bytes[STATUS_AT] : UNANSWERED;
}

TEST(a_write_that_the_host_cuts_short_is_never_answered)
{
    AUTO_CLOSE int disk = memfd_create("disk", 0);
    struct rlimit before;
    int cause;

    assert_int_equal(ftruncate(disk, DATA_SIZE), 0);
    assert_int_equal(request(disk, VIRTIO_BLK_T_OUT, &cause), VIRTIO_BLK_S_OK);
    assert_int_equal(cause, 0);

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE,
              &(struct rlimit){.rlim_cur = DATA_SIZE / 2, .rlim_max = before.rlim_max});

    int status = request(disk, VIRTIO_BLK_T_OUT, &cause);

    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(status, UNANSWERED);
    assert_int_equal(cause, EFBIG);
}

TEST(a_flush_that_fails_is_never_answered)
{
    AUTO_CLOSE int disk = memfd_create("disk", 0);
    AUTO_CLOSE int unsyncable = eventfd(0, 0);
    int cause;

    assert_int_equal(request(disk, VIRTIO_BLK_T_FLUSH, &cause), VIRTIO_BLK_S_OK);
    assert_int_equal(request(unsyncable, VIRTIO_BLK_T_FLUSH, &cause), UNANSWERED);
    assert_int_equal(cause, EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_that_the_host_cuts_short_is_never_answered),
        cmocka_unit_test(a_flush_that_fails_is_never_answered)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

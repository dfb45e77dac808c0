#include "vm-launcher/vmm/virtio/table.h"

#include "vm-launcher/protocol.h"

struct device_row {
    const struct device_kind *kind;
    uint64_t rate; /* as in struct virtio_device */
    int fd;        /* likewise */
    bool is_absent;
};

unsigned devices_choose(const struct vmm_settings *settings, int channel,
                        struct virtio_device chosen[static DEVICES_MAX])
{
    const struct device_row rows[DEVICES_MAX] = {
#define DEVICE(name, ...) {.kind = &virtio_##name, __VA_ARGS__},
#include "vm-launcher/vmm/virtio/devices.def"
#undef DEVICE
    };
    unsigned count = 0;

    for (const struct device_row *row = rows; row < rows + DEVICES_MAX; row++)
        if (!row->is_absent)
            chosen[count++] =
                (struct virtio_device){.kind = row->kind, .fd = row->fd, .rate = row->rate};
    return count;
}

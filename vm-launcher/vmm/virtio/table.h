/* The table of devices, whose rows are in devices.def. */
#pragma once

#include "vm-launcher/vmm/virtio/device.h"

#define DEVICE(name, ...) extern const struct device_kind virtio_##name;
#include "vm-launcher/vmm/virtio/devices.def"
#undef DEVICE

enum {
#define DEVICE(name, ...) DEVICE_ROW_##name,
#include "vm-launcher/vmm/virtio/devices.def"
#undef DEVICE
    DEVICES_MAX
};

/* Sets the `kind`, `fd` and `rate` of each device that this machine has, and returns their number.
 * `channel` leads to the guest's init. */
unsigned devices_choose(const struct vmm_settings *settings, int channel,
                        struct virtio_device chosen[static DEVICES_MAX]);

/* What keyweir-vmm is told about the machine that it is to run. */
#pragma once

#include <limits.h>

#include "base/buffer.h"

struct vmm_settings {
    char qemu[PATH_MAX]; /* empty for the built-in KVM engine */
    bool has_kvm;
    bool has_volumes;
    bool is_disk_kept;
    unsigned cpus;
    unsigned memory_mib;
    uint64_t disk_rate;
};

void vmm_settings_encode(struct buffer *out, const struct vmm_settings *settings);
MUST_USE struct result vmm_settings_decode(struct span bytes, struct vmm_settings *settings);

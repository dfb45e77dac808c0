/* keyweir-vmm's settings as a name-value list. */
#include "vm-launcher/vmm_settings.h"

#include "base/nvlist.h"

void vmm_settings_encode(struct buffer *out, const struct vmm_settings *settings)
{
    nv_add_text(out, "qemu", settings->qemu);
    nv_add_number(out, "has_kvm", settings->has_kvm);
    nv_add_number(out, "has_volumes", settings->has_volumes);
    nv_add_number(out, "is_disk_kept", settings->is_disk_kept);
    nv_add_number(out, "cpus", settings->cpus);
    nv_add_number(out, "memory_mib", settings->memory_mib);
    nv_add_number(out, "disk_rate", settings->disk_rate);
}

struct result vmm_settings_decode(struct span bytes, struct vmm_settings *settings)
{
    struct nv_reader in = nv_read(bytes);

    *settings =
        (struct vmm_settings){.has_kvm = nv_flag(&in, "has_kvm"),
                              .has_volumes = nv_flag(&in, "has_volumes"),
                              .is_disk_kept = nv_flag(&in, "is_disk_kept"),
                              .cpus = (unsigned)nv_number(&in, "cpus", UINT_MAX),
                              .memory_mib = (unsigned)nv_number(&in, "memory_mib", UINT_MAX),
                              .disk_rate = nv_number(&in, "disk_rate", UINT64_MAX)};
    return result_from(
        span_to_string(span_of(nv_text(&in, "qemu")), settings->qemu, sizeof settings->qemu) &&
        !in.failed);
}

/* Puts into a guest's memory what firmware would: the kernel, and a description of the machine. */
#pragma once

#include "base/error.h"
#include "vm-launcher/vmm/memory/memory.h"

enum {
    BOOT_START_INFO = 0x6000
};

/* The first CPU starts at `entry` in 32-bit mode, with BOOT_START_INFO in ebx (the PVH protocol).
 */
MUST_USE struct result boot_load(const struct guest_memory *memory, int kernel, int initrd,
                                 const char *command_line, uint32_t *entry, struct error *err);

/* Tells the kernel of the CPUs and the interrupt lines (Intel's MultiProcessor Specification 1.4).
 */
void boot_describe_cpus(const struct guest_memory *memory, unsigned cpus);

/* One virtual CPU. */
#pragma once

#include <linux/kvm.h>

#include "vm-launcher/vmm/board.h"

struct cpu {
    int fd;
    struct kvm_run *run;
    struct board *board;
};

/* The first one starts at `entry`; the kernel wakes the others. */
MUST_USE struct result cpu_open(struct cpu *cpu, int vm, unsigned id, uint32_t entry,
                                struct error *err);

/* Returns once it has stopped the machine. */
void cpu_run(struct cpu *cpu);

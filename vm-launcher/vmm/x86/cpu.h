/* One virtual CPU. */
#pragma once

#include <linux/kvm.h>

#include "vm-launcher/vmm/board/board.h"

struct cpu {
    int fd;
    struct kvm_run *run;
    struct board *board;
};

enum {
    CPU_EXIT_TEXT_SIZE = 200
};

/* Asks the host's kernel to let guests use AMX. It must come before the first CPU is opened. */
void cpu_request_amx(void);

/* CPU 0 starts at `entry`. The guest's kernel wakes the others. */
MUST_USE struct result cpu_open(struct cpu *cpu, int vm, unsigned id, uint32_t entry,
                                struct error *err);

/* Returns once it has stopped the machine. */
void cpu_run(struct cpu *cpu);
/* Describes an unexpected exit, for the log. `failure` is the errno of KVM_RUN, or 0. */
void cpu_explain_exit(const struct kvm_run *run, int failure, char text[static CPU_EXIT_TEXT_SIZE]);

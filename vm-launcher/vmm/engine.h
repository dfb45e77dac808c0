/* The two ways to run the machine. Each takes kernel, disks and TAP from enum vmm_fd. */
#pragma once

#include "base/error.h"
#include "vm-launcher/protocol.h"

#define KERNEL_OPTIONS "console=ttyS0 quiet reboot=t panic=-1 no_timer_check"

/* The engine takes over both sockets, and closes `channel` when the machine stops. */
struct machine {
    unsigned cpus;
    unsigned memory_mib;
    int channel; /* joined to the guest's init */
    int log;     /* for the serial port, and what the engine has to say */
};

/* Runs it in threads of this process, which it locks down. */
MUST_USE struct result kvm_start(const struct machine *machine, struct error *err);
/* Runs it in a child, which dies with this process. */
MUST_USE struct result qemu_start(const struct machine *machine, const char *program, pid_t *pid,
                                  struct error *err);

/* Joins this process's streams and signals to the guest's command, and returns its status. */
int bridge_run(int channel, int log, int signals);

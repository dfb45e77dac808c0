/* The two engines that can run the machine. Each gets the kernel, the disks and the TAP device as
 * the descriptors of enum vmm_fd. */
#pragma once

#include "base/error.h"
#include "base/lockdown.h"
#include "vm-launcher/protocol.h"

#define KERNEL_OPTIONS "console=ttyS0 quiet reboot=t panic=-1 no_timer_check"

/* bridge_run() needs these to receive the supervisor's descriptors and to serve the streams. */
#define BRIDGE_SYSCALLS ALLOW_SYSCALL(poll), ALLOW_SYSCALL(recvmsg), ALLOW_SYSCALL(shutdown)

/* Each takes over `channel`, which leads to the guest's init, and shuts it down when the machine
 * stops. This process is locked down when they return. */

/* Runs the machine in threads of this process. */
MUST_USE struct result kvm_start(const struct vmm_settings *settings, int channel,
                                 struct error *err);
/* Runs the machine in a child, which dies with this process. */
MUST_USE struct result qemu_start(const struct vmm_settings *settings, int channel,
                                  struct error *err);

/* Connects the descriptors that the supervisor sends to the guest's jobs, and relays all other
 * frames. `host` is VMM_FD_FRAMES. Returns whether the main job has ended. */
bool bridge_run(int channel, int host);

/* The two ways to run the machine. Each takes kernel, disks and TAP from enum vmm_fd. */
#pragma once

#include "base/error.h"
#include "base/lockdown.h"
#include "vm-launcher/protocol.h"

#define KERNEL_OPTIONS "console=ttyS0 quiet reboot=t panic=-1 no_timer_check"

/* What bridge_run() needs: netd's descriptors, and the streams. */
#define BRIDGE_SYSCALLS ALLOW_SYSCALL(poll), ALLOW_SYSCALL(recvmsg), ALLOW_SYSCALL(shutdown)

/* Each takes over `channel`, which leads to the guest's init, and ends it when the machine stops.
 * Each leaves this process locked down. */

/* Runs it in threads of this process. */
MUST_USE struct result kvm_start(const struct vmm_settings *settings, int channel,
                                 struct error *err);
/* Runs it in a child, which dies with this process. */
MUST_USE struct result qemu_start(const struct vmm_settings *settings, int channel,
                                  struct error *err);

/* Joins the descriptors that netd sends to the guest's jobs, and passes on what else the two say to
 * each other. Returns whether the main job has ended. */
bool bridge_run(int channel, int netd);

/* What the launcher, the vmm process and the guest's init expect of one another. */
#pragma once

#include <limits.h>
#include <sys/ioctl.h>

#include "base/address.h"
#include "base/result.h"
#include "ipc/guest_frame.h"
#include "vm-launcher/guest_plan.h"
#include "vm-launcher/vmm_settings.h"

#define GUEST_CA_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
/* The name of the one virtio-fs device. In it, each volume is named by its index. */
#define VOLUMES_TAG "volumes"

/* keyweir-vmm starts with these. Its standard output and error are the machine's log. */
enum vmm_fd {
    VMM_FD_TAP = 3,
    VMM_FD_IMAGE,
    VMM_FD_DISK,
    VMM_FD_VOLUMES, /* vhost-user, to the file server */
    VMM_FD_KERNEL,
    VMM_FD_INITRD,
    VMM_FD_SETTINGS, /* a file with an encoded struct vmm_settings */
    VMM_FD_KVM,
    /* One frame in each datagram. The supervisor sends frames to the vmm, and netd reads the
     * vmm's. */
    VMM_FD_FRAMES,
    VMM_FD_COUNT,
};

/* A job is a command, a copy or a forwarded connection. The machine ends when JOB_MAIN does. */
enum {
    JOB_MAIN = 1,
    JOB_TASKS_MAX = 64,
    JOB_CONNECTIONS_MAX = 256,
    JOBS_MAX = 1 + JOB_TASKS_MAX + JOB_CONNECTIONS_MAX,
};

enum stream_index {
    STREAM_INPUT,
    STREAM_OUTPUT,
    STREAM_ERRORS, /* a connection has only the first two */
    STREAM_TASK,   /* an encoded struct guest_task */
    STREAM_COUNT,
};

struct job_start {
    uint16_t port; /* for a connection; else 0 */
    bool is_terminal[3];
    bool merges_errors; /* errors go to the output, so the two stay in order */
    struct winsize size;
};

struct clock_reading {
    int64_t asked_ns; /* the guest's monotonic clock; 0 if it did not ask */
    int64_t wall_ns;  /* the host's wall clock */
};

enum {
    PROCESSES_PER_MIB = 3
};

/* What the launcher, the vmm process and the guest's init expect of one another. All three are of
 * one build and one byte order, so plain structs pass as they are. */
#pragma once

#include <limits.h>
#include <sys/ioctl.h>

#include "base/address.h"
#include "base/result.h"

#define GUEST_CA_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
/* The name of the one virtio-fs device. In it, each volume is named by its index. */
#define VOLUMES_TAG "volumes"
/* How long the guest trusts what it knows of a volume's names and sizes. That is one tick of its
 * kernel, which also counts the tick that has begun. */
#define VOLUMES_CACHE_SECONDS "0.01"
#define VOLUMES_CACHE_MAX_MS 20

/* keyweir-vmm starts with these. Its standard output and error are the machine's log. */
enum vmm_fd {
    VMM_FD_TAP = 3,
    VMM_FD_IMAGE,
    VMM_FD_DISK,
    VMM_FD_VOLUMES, /* vhost-user, to virtiofsd */
    VMM_FD_KERNEL,
    VMM_FD_INITRD,
    VMM_FD_SETTINGS, /* a file with a struct vmm_settings */
    VMM_FD_KVM,
    VMM_FD_NETD, /* carries a frame in each datagram */
    VMM_FD_COUNT,
};

struct vmm_settings {
    char qemu[PATH_MAX]; /* empty for our own engine */
    bool has_kvm;
    bool has_volumes;
    bool is_disk_kept;
    unsigned cpus;
    unsigned memory_mib;
    uint64_t disk_rate;
};

/* The initial RAM disk has the init and this file. In it: struct guest_settings; the host name; the
 * volumes' targets, as a list; the five parts of struct trust, each after its length in 4 bytes;
 * then the variables and the carried names, as lists. */
#define GUEST_PLAN "plan"

struct guest_settings {
    struct prefix address[2];
    struct address gateway[2];
    bool is_disk_kept;
    unsigned memory_mib;
    uint32_t read_only_volumes; /* a bit for each */
};

/* A job is a command, a copy or a forwarded connection. The machine ends with the main one. */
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
    STREAM_TASK, /* a byte of enum task_kind; user and folder; arguments and variables, as lists */
    STREAM_COUNT,
};

enum task_kind {
    TASK_COMMAND,
    TASK_COPY_IN,  /* the arguments are the destination, and the source's name */
    TASK_COPY_OUT, /* the argument is the source */
};

struct job_start {
    uint16_t port; /* for a connection; else 0 */
    bool is_terminal[3];
    bool merges_errors; /* into the output, which keeps the two in order */
    struct winsize size;
};

enum frame_type {
    /* Of one stream, between vmm and init. */
    FRAME_DATA = 1,
    FRAME_END,
    FRAME_CREDIT, /* 4 bytes: so many more may be sent */
    FRAME_REFUSE, /* nobody reads it any more */
    /* To the guest, about a job. */
    FRAME_START,  /* struct job_start. From netd it brings the streams' descriptors. */
    FRAME_SIGNAL, /* one byte */
    FRAME_RESIZE, /* struct winsize */
    FRAME_DROP,   /* its caller has gone */
    /* From the guest, which is hostile. */
    FRAME_UP,
    FRAME_RUNNING,       /* the main command has started */
    FRAME_EXIT,          /* one byte. netd gets it once the job's output is written. */
    FRAME_PROGRAM,       /* `job` is a pid. Its folder and its arguments, each with a NUL. */
    FRAME_PROGRAM_ENDED, /* one byte */
    FRAME_LIMIT,         /* one byte of enum guest_limit */
    FRAME_BUSY,          /* it did some work in the last second */
    FRAME_WRITE_LOST,    /* text: a sync has failed */
    FRAME_SYNCED,        /* the main command has ended, and the last sync is over */
    FRAME_STOPPED,       /* a job's command was stopped by a signal */
    FRAME_KILLED,        /* a job's command died of a signal; its FRAME_EXIT follows */
    FRAME_WANTS_KEYS, /* see terminal_wants_keys(); once, and only if its output is no terminal */
    FRAME_FAILURE,    /* text */
    /* Between vmm and init. The guest asks with `asked_ns` alone, and gets struct clock_reading. */
    FRAME_CLOCK,
    /* From the vmm. */
    FRAME_STREAM_LOST, /* one byte: the errno for which one of a job's streams was cut short */
    FRAME_DISK_FAILED, /* text: why the host refused a write. The machine stands still. */
};

struct clock_reading {
    int64_t asked_ns; /* on the guest's steady clock; 0 if it did not ask */
    int64_t wall_ns;  /* on the host's */
};

enum guest_limit {
    LIMIT_MEMORY,
    LIMIT_PROCESSES,
    LIMIT_DISK,
    LIMIT_COUNT,
};

enum {
    FRAME_DATA_MAX = 32000,
    REPORT_DATA_MAX = 4096, /* for any frame that is not a stream's */
    PROCESSES_PER_MIB = 3,
};

struct frame_header {
    uint8_t type;
    uint8_t stream;
    uint16_t len;
    uint32_t job;
};

/* A frame that is not a stream's, as a datagram has it. */
struct report {
    struct frame_header header;
    char data[REPORT_DATA_MAX];
};

/* Returns the datagram. Longer data is cut. */
static inline struct span report_make(struct report *report, enum frame_type type, uint32_t job,
                                      struct span data)
{
    data = span_first(data, REPORT_DATA_MAX);
    report->header = (struct frame_header){type, 0, (uint16_t)data.len, job};
    if (data.len)
        memcpy(report->data, data.data, data.len);
    return span_bytes(report, sizeof report->header + data.len);
}

static inline struct span report_data(const struct report *report)
{
    return span_bytes(report->data, report->header.len);
}

/* `len` is what reading the datagram returned. */
static inline bool report_is_whole(const struct report *report, ssize_t len)
{
    return len >= (ssize_t)sizeof report->header &&
           (size_t)len == sizeof report->header + report->header.len;
}

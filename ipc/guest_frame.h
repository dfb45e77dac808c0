/* The frames that a microVM's init, its vmm and the host exchange. All three are of one build and
 * one byte order, so plain structs pass as they are. */
#pragma once

#include <sys/types.h>

#include "base/span.h"

enum frame_type {
    /* Of one stream, between the vmm and the init. */
    FRAME_DATA = 1,
    FRAME_END,
    FRAME_CREDIT, /* 4 bytes: how many more bytes may be sent */
    FRAME_REFUSE, /* the stream has no reader any more */
    /* To the guest, about a job. */
    FRAME_START,  /* struct job_start. From the supervisor, it brings the streams' descriptors. */
    FRAME_SIGNAL, /* one byte */
    FRAME_RESIZE, /* struct winsize */
    FRAME_DROP,   /* the job's caller has gone */
    /* From the guest, which is hostile. */
    FRAME_UP,
    FRAME_RUNNING,       /* the main command has started */
    FRAME_EXIT,          /* one byte. The vmm passes it on once the job's output is written. */
    FRAME_PROGRAM,       /* `job` is a pid. Its folder and its arguments, each with a NUL. */
    FRAME_PROGRAM_ENDED, /* one byte */
    FRAME_LIMIT,         /* one byte of enum guest_limit */
    FRAME_BUSY,          /* the guest did some work in the last second */
    FRAME_WRITE_LOST,    /* text: a sync has failed */
    FRAME_SYNCED,        /* the main command has ended, and the last sync is over */
    FRAME_STOPPED,       /* a job's command was stopped by a signal */
    FRAME_KILLED,        /* a job's command died of a signal; its FRAME_EXIT follows */
    FRAME_WANTS_KEYS, /* see terminal_wants_keys(); once, and only if its output is no terminal */
    FRAME_RAW_MODE,   /* one byte: terminal_is_raw() of a job's terminal, whenever that changes */
    FRAME_FAILURE,    /* text */
    /* Between the vmm and the init. The guest sends `asked_ns` of a struct clock_reading, and gets
     * the whole struct. */
    FRAME_CLOCK,
    /* From the vmm. */
    FRAME_STREAM_LOST, /* one byte: the errno for which one of a job's streams was cut short */
    FRAME_DISK_FAILED, /* text: why the host refused a write. The machine is paused. */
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
};

struct frame_header {
    uint8_t type;
    uint8_t stream;
    uint16_t len;
    uint32_t job;
};

/* A frame that is not a stream's. Between the vmm and the host, each is one datagram. */
struct report {
    struct frame_header header;
    char data[REPORT_DATA_MAX];
};

/* Returns the datagram. Longer data is cut. */
static inline struct span report_make(struct report *report, enum frame_type type, uint32_t job,
                                      struct span data)
{
    data = span_first(data, REPORT_DATA_MAX);
    report->header = (struct frame_header){.type = type, .len = (uint16_t)data.len, .job = job};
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

/* All that the supervisor learns from a microVM. netd/guest/ parses the machine's frames and its
 * log, and makes these notices, which have a fixed size and need no parsing. */
#pragma once

#include "ipc/guest_frame.h"

enum guest_notice_kind {
    /* About the machine. */
    GUEST_UP = 1,      /* the init runs */
    GUEST_RUNNING,     /* the main command has started */
    GUEST_BUSY,        /* the guest is doing work */
    GUEST_LIMIT_HIT,   /* `number` is an enum guest_limit */
    GUEST_SYNCED,      /* the main command has ended, and the last sync is over */
    GUEST_WRITE_LOST,  /* a sync has failed; `text` says why */
    GUEST_DISK_FAILED, /* the host refused a write; `text` says why */
    GUEST_FAILED,      /* the init gives up; `text` says why */
    GUEST_LOG_LINE,    /* `text` is one of the last lines of the machine's log */
    /* About the job whose ID is `job`. The guest chooses the ID, so there may be no such job. */
    GUEST_JOB_EXITED,      /* `number` is the status */
    GUEST_JOB_STOPPED,     /* by a signal */
    GUEST_JOB_KILLED,      /* by a signal; GUEST_JOB_EXITED follows */
    GUEST_JOB_WANTS_KEYS,  /* the command has put its terminal into raw mode */
    GUEST_JOB_RAW_MODE,    /* `number` is 0 if its terminal has gone back to whole lines */
    GUEST_JOB_STREAM_LOST, /* `number` is the errno for which input or output was lost */
    GUEST_NOTICE_KIND_LIMIT,
};

enum {
    GUEST_NOTICE_TEXT_SIZE = 1018
};

/* It has no padding, and unused fields are zero, so it can be sent as it is. */
struct guest_notice {
    uint32_t job;
    uint8_t kind; /* enum guest_notice_kind */
    uint8_t number;
    char text[GUEST_NOTICE_TEXT_SIZE]; /* printable ASCII, then a NUL */
};

/* Whether the notice is as described above. Check each one that comes from another process. */
bool guest_notice_is_valid(const struct guest_notice *notice);

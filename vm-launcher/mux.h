/* Carries many jobs' streams over the one channel between vmm and init; both ends use it. A stream
 * sends only what its other end has room for, so one that stalls holds up no other. */
#pragma once

#include <poll.h>
#include <sys/queue.h>

#include "base/queue.h"
#include "vm-launcher/protocol.h"

enum {
    STREAM_WINDOW = 128 << 10,
    MUX_OWN_FDS_MAX = 8,
    JOB_RUNNING = -1,
};

struct job_stream {
    int fd; /* -1 once it is over */
    bool is_source;
    uint32_t credit;      /* a source may send this much; a sink has room that it has not told of */
    uint32_t last_bytes;  /* if set, a source ends after these, or once it has no more at hand */
    struct queue pending; /* a sink's */
    int failure;          /* the errno for which it ended early, or 0 */
    bool has_ended;       /* no more is to come for it */
    struct pollfd *watch;
};

struct job {
    LIST_ENTRY(job) link;
    uint32_t id;
    struct job_stream streams[STREAM_COUNT];
    int status;
    /* The guest's. */
    pid_t pid;
    bool has_started;
    bool is_stopped;
    int terminal;
    bool is_terminal_watched; /* until FRAME_WANTS_KEYS is sent */
    int leftovers[2];
    uint64_t sync_ticket; /* of the sync that follows its end, or 0 */
};

/* Set `channel`, which must not block, and `on_frame`, and zero the rest. */
struct mux {
    int channel;
    /* For frames that are not a stream's. False if it is nonsense. */
    bool (*on_frame)(struct mux *mux, const struct frame_header *header, struct span data);
    LIST_HEAD(, job) jobs;
    size_t job_count;
    struct queue outgoing;
    uint64_t bytes_moved;
    size_t incoming_len;
    char incoming[2 * (sizeof(struct frame_header) + FRAME_DATA_MAX)];
    struct pollfd watched[MUX_OWN_FDS_MAX + 1 + JOBS_MAX * STREAM_COUNT];
};

/* NULL if there are too many. Its streams are all over until they are given descriptors. */
struct job *mux_add_job(struct mux *mux, uint32_t id);
struct job *mux_find_job(const struct mux *mux, uint32_t id);
void mux_remove_job(struct mux *mux, struct job *job);
/* Takes over `fd`. With -1, the other end is told that the stream is over. */
void mux_open_stream(struct mux *mux, struct job *job, enum stream_index index, int fd,
                     bool is_source);

void mux_send(struct mux *mux, enum frame_type type, uint32_t job, struct span data);

enum mux_state {
    MUX_NONSENSE,
    MUX_CLOSED,
    MUX_OPEN,
};

/* Waits for anything to do, or for one of the caller's `own` descriptors, and does it. */
enum mux_state mux_turn(struct mux *mux, struct pollfd *own, size_t own_count, int timeout_ms);

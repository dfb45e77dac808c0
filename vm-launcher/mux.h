/* Multiplexes the streams of many jobs over the one channel between the vmm and the guest's init.
 * Both ends use this code. Each stream has its own flow control, so a stalled stream blocks no
 * other. */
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

enum stream_direction {
    STREAM_SINK,   /* this end writes what it receives to the descriptor */
    STREAM_SOURCE, /* this end reads the descriptor, and sends the data */
};

struct job_stream {
    int fd; /* -1 once the stream is closed */
    bool is_source;
    /* For a source, how many bytes it may still send. For a sink, how much room it has not yet
     * announced. */
    uint32_t credit;
    /* If this is not 0, the source ends after this many bytes, or as soon as a read would block. */
    uint32_t drain_limit;
    struct queue pending; /* what a sink has received and not yet written */
    int failure;          /* the errno that ended it early, or 0 */
    bool has_ended;       /* the other end has sent FRAME_END */
    struct pollfd *watch;
};

struct job {
    LIST_ENTRY(job) link;
    uint32_t id;
    struct job_stream streams[STREAM_COUNT];
    int status;
    /* Only the guest uses the rest. */
    pid_t pid;
    bool has_started;
    bool is_stopped;
    int terminal;
    bool is_terminal_raw;     /* as FRAME_RAW_MODE last told */
    bool is_terminal_watched; /* until FRAME_WANTS_KEYS is sent */
    /* Copies of the two output pipes, which stay open for background processes after the job. */
    int output_copies[2];
    uint64_t sync_ticket; /* the sync that was requested when it ended, or 0 */
};

/* Set `channel`, which must not block, and `on_frame`, and zero the rest. */
struct mux {
    int channel;
    /* Gets each frame that belongs to no stream. Returns false if the frame is invalid. */
    bool (*on_frame)(struct mux *mux, const struct frame_header *header, struct span data);
    LIST_HEAD(, job) jobs;
    size_t job_count;
    struct queue outgoing;
    uint64_t bytes_moved;
    size_t incoming_len;
    char incoming[2 * (sizeof(struct frame_header) + FRAME_DATA_MAX)];
    struct pollfd watched[MUX_OWN_FDS_MAX + 1 + JOBS_MAX * STREAM_COUNT];
};

/* Returns NULL if there are too many jobs. Each stream is closed until mux_open_stream(). */
struct job *mux_add_job(struct mux *mux, uint32_t id);
struct job *mux_find_job(const struct mux *mux, uint32_t id);
void mux_remove_job(struct mux *mux, struct job *job);
/* Takes over `fd`. If that is -1, the other end is told that the stream is closed. */
void mux_open_stream(struct mux *mux, struct job *job, enum stream_index index, int fd,
                     enum stream_direction direction);

void mux_send(struct mux *mux, enum frame_type type, uint32_t job, struct span data);

enum mux_state {
    MUX_PROTOCOL_ERROR,
    MUX_CLOSED,
    MUX_OPEN,
};

/* One turn of the event loop: waits for the channel, the streams and the caller's `own`
 * descriptors, and then moves what data it can. */
enum mux_state mux_turn(struct mux *mux, struct pollfd *own, size_t own_count, int timeout_ms);

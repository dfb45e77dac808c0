#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/handover.h"
#include "vm-launcher/mux.h"
#include "vm-launcher/vmm/engine.h"

enum {
    BUSY_EVERY_MS = 500
};

struct bridge {
    struct mux mux; /* first, so that on_frame can cast it to the bridge */
    int host;
    bool is_up;
    uint64_t bytes_reported;
    uint64_t reported_ms;
};

/* netd reads continuously, so this does not block for long. A failure is ignored, because the run
 * does not go on without netd. */
static void tell_netd(const struct bridge *bridge, enum frame_type type, uint32_t job,
                      struct span data)
{
    struct report report;
    struct span datagram = report_make(&report, type, job, data);

    if (write(bridge->host, datagram.data, datagram.len) < 0)
        return;
}

static void send_time(struct mux *mux, int64_t asked_ns)
{
    const struct clock_reading reading = {.asked_ns = asked_ns,
                                          .wall_ns = clock_ns(CLOCK_REALTIME)};

    /* The queue is capped, because a guest could keep asking and never read the answers. */
    if (mux->outgoing.len < STREAM_WINDOW)
        mux_send(mux, FRAME_CLOCK, 0, span_bytes(&reading, sizeof reading));
}

static bool take_from_guest(struct mux *mux, const struct frame_header *header, struct span data)
{
    struct bridge *bridge = (struct bridge *)mux;
    struct job *job = mux_find_job(mux, header->job);
    int64_t asked_ns;

    if (header->type == FRAME_CLOCK && data.len == sizeof asked_ns) {
        memcpy(&asked_ns, data.data, sizeof asked_ns);
        send_time(mux, asked_ns);
        return true;
    }
    if (header->type < FRAME_UP || header->type > FRAME_FAILURE ||
        (header->type == FRAME_EXIT && data.len != 1))
        return false;
    bridge->is_up = true;
    if (header->type != FRAME_EXIT)
        tell_netd(bridge, header->type, header->job, data);
    else if (job)
        job->status = (uint8_t)data.data[0];
    return true;
}

static bool take_from_supervisor(struct bridge *bridge)
{
    CLEANUP(descriptors_close) struct descriptors streams = {0};
    struct mux *mux = &bridge->mux;
    struct report report;

    if (!report_is_whole(&report, receive_with(bridge->host, &report, sizeof report, &streams)))
        return false;

    uint32_t id = report.header.job;
    struct job *job =
        report.header.type == FRAME_START ? mux_add_job(mux, id) : mux_find_job(mux, id);

    if (!job && report.header.type == FRAME_START)
        tell_netd(bridge, FRAME_EXIT, id, span_bytes(&(char){EXIT_KEYWEIR_FAILED}, 1));
    if (!job)
        return true;
    /* A command starts with the right time, even just after the boot or the host's sleep. */
    if (report.header.type == FRAME_START)
        send_time(mux, 0);
    mux_send(mux, report.header.type, id, report_data(&report));
    for (size_t i = 0; report.header.type == FRAME_START && i < streams.count; i++)
        mux_open_stream(mux, job, i, fd_move(&streams.fds[i]),
                        i == STREAM_INPUT || i == STREAM_TASK ? STREAM_SOURCE : STREAM_SINK);
    if (report.header.type == FRAME_DROP)
        mux_remove_job(mux, job);
    return true;
}

/* Reports each stream that lost data. No data is lost if an output's reader has left, or if the
 * input cannot be read at all. */
static void report_lost_streams(const struct bridge *bridge, const struct job *job)
{
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        int cause = job->streams[i].failure;

        if (cause && cause != EPIPE && cause != ECONNRESET && cause != EBADF && cause != EISDIR &&
            cause != EINVAL && cause != ENOTCONN)
            tell_netd(bridge, FRAME_STREAM_LOST, job->id, span_bytes(&(char){(char)cause}, 1));
    }
}

/* Reports and removes the jobs that have ended. Returns whether the main job was among them. */
static bool finish_jobs(struct bridge *bridge)
{
    bool has_main_ended = false;

    for (struct job *job = LIST_FIRST(&bridge->mux.jobs), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (job->status == JOB_RUNNING || job->streams[STREAM_OUTPUT].pending.len ||
            job->streams[STREAM_ERRORS].pending.len)
            continue;

        uint32_t id = job->id;
        char status = (char)job->status;

        report_lost_streams(bridge, job);
        mux_remove_job(&bridge->mux, job);
        tell_netd(bridge, FRAME_EXIT, id, span_bytes(&status, 1));
        has_main_ended |= id == JOB_MAIN;
    }
    return has_main_ended;
}

static void report_if_busy(struct bridge *bridge)
{
    if (bridge->mux.bytes_moved == bridge->bytes_reported ||
        clock_ms() - bridge->reported_ms < BUSY_EVERY_MS)
        return;
    bridge->bytes_reported = bridge->mux.bytes_moved;
    bridge->reported_ms = clock_ms();
    tell_netd(bridge, FRAME_BUSY, 0, SPAN(""));
}

bool bridge_run(int channel, int host)
{
    AUTO_FREE struct bridge *bridge = calloc(1, sizeof *bridge);
    enum mux_state state = MUX_OPEN;
    bool has_main_ended = false;

    if (!bridge)
        return false;
    bridge->host = host;
    bridge->mux.channel = channel;
    bridge->mux.on_frame = take_from_guest;
    while (state == MUX_OPEN && !has_main_ended) {
        /* Frames wait until the guest is up, because they would be lost before it opens its end. */
        struct pollfd from_supervisor = {.fd = bridge->is_up ? host : -1, .events = POLLIN};

        state = mux_turn(&bridge->mux, &from_supervisor, 1, -1);
        if (from_supervisor.revents && !take_from_supervisor(bridge))
            break;
        report_if_busy(bridge);
        has_main_ended = finish_jobs(bridge);
    }
    if (state == MUX_PROTOCOL_ERROR)
        notice("the guest wrote nonsense to its channel");
    while (!LIST_EMPTY(&bridge->mux.jobs))
        mux_remove_job(&bridge->mux, LIST_FIRST(&bridge->mux.jobs));
    queue_clear(&bridge->mux.outgoing);
    return has_main_ended;
}

#include "vm-launcher/mux.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/cleanup.h"

enum {
    /* Once this much is queued, no stream is read and no credit is sent until the other end
     * reads. */
    OUTGOING_MAX = 256 << 10,
    VECTORS_MAX = 16,
};

struct job *mux_find_job(const struct mux *mux, uint32_t id)
{
    struct job *job;

    LIST_FOREACH (job, &mux->jobs, link)
        if (job->id == id)
            break;
    return job;
}

struct job *mux_add_job(struct mux *mux, uint32_t id)
{
    struct job *job = mux->job_count < JOBS_MAX ? malloc(sizeof *job) : NULL;

    if (!job)
        return NULL;
    *job = (struct job){.id = id, .status = JOB_RUNNING, .terminal = -1, .output_copies = {-1, -1}};
    for (size_t i = 0; i < STREAM_COUNT; i++)
        job->streams[i].fd = -1;
    LIST_INSERT_HEAD(&mux->jobs, job, link);
    mux->job_count++;
    return job;
}

static void close_stream(struct job_stream *stream)
{
    fd_close(&stream->fd);
    queue_clear(&stream->pending);
}

void mux_remove_job(struct mux *mux, struct job *job)
{
    for (size_t i = 0; i < STREAM_COUNT; i++)
        close_stream(&job->streams[i]);
    LIST_REMOVE(job, link);
    mux->job_count--;
    free(job);
}

static void send_frame(struct mux *mux, enum frame_type type, uint32_t job, size_t stream,
                       struct span data)
{
    const struct frame_header header = {
        .type = type, .stream = (uint8_t)stream, .len = (uint16_t)data.len, .job = job};

    queue_add(&mux->outgoing, span_bytes(&header, sizeof header));
    queue_add(&mux->outgoing, data);
}

void mux_send(struct mux *mux, enum frame_type type, uint32_t job, struct span data)
{
    send_frame(mux, type, job, 0, span_first(data, REPORT_DATA_MAX));
}

static void end_stream(struct mux *mux, struct job *job, size_t index)
{
    send_frame(mux, job->streams[index].is_source ? FRAME_END : FRAME_REFUSE, job->id, index,
               SPAN(""));
    close_stream(&job->streams[index]);
}

void mux_open_stream(struct mux *mux, struct job *job, enum stream_index index, int fd,
                     enum stream_direction direction)
{
    bool is_source = direction == STREAM_SOURCE;

    job->streams[index] = (struct job_stream){
        .fd = fd, .is_source = is_source, .credit = is_source ? STREAM_WINDOW : 0};
    if (fd < 0)
        end_stream(mux, job, index);
}

static ssize_t write_queue(int fd, struct queue *queue)
{
    struct iovec vectors[VECTORS_MAX];
    ssize_t len = writev(fd, vectors, (int)queue_gather(queue, vectors, VECTORS_MAX));

    if (len > 0)
        queue_drop(queue, (size_t)len);
    return len;
}

static bool has_room(const struct mux *mux)
{
    return mux->outgoing.len < OUTGOING_MAX;
}

static void serve_source(struct mux *mux, struct job *job, size_t index)
{
    struct job_stream *stream = &job->streams[index];
    char bytes[FRAME_DATA_MAX];
    ssize_t len =
        read(stream->fd, bytes, stream->credit < sizeof bytes ? stream->credit : sizeof bytes);

    if (len < 0 && errno == EAGAIN && !stream->drain_limit)
        return;
    if (len > 0) {
        send_frame(mux, FRAME_DATA, job->id, index, span_bytes(bytes, (size_t)len));
        stream->credit -= (uint32_t)len;
        mux->bytes_moved += (size_t)len;
    }
    if (len < 0 && errno != EAGAIN)
        stream->failure = errno;
    if (len <= 0 || (stream->drain_limit && stream->drain_limit <= len))
        end_stream(mux, job, index);
    else if (stream->drain_limit)
        stream->drain_limit -= (uint32_t)len;
}

static void serve_sink(struct mux *mux, struct job *job, size_t index)
{
    struct job_stream *stream = &job->streams[index];
    ssize_t len = stream->pending.len ? write_queue(stream->fd, &stream->pending) : 0;

    if ((len < 0 && errno != EAGAIN) || stream->pending.failed) {
        stream->failure = stream->pending.failed ? ENOMEM : errno;
        end_stream(mux, job, index);
        return;
    }
    stream->credit += len > 0 ? (uint32_t)len : 0;
    if (stream->has_ended && stream->pending.len == 0) {
        shutdown(stream->fd, SHUT_WR); /* a connection stays open in the other direction */
        close_stream(stream);
    }
}

/* Adds the stream to the descriptors to poll. Returns false if poll() must not block, because the
 * stream is being drained. */
static bool prepare_stream(struct mux *mux, struct job *job, size_t index, size_t *count)
{
    struct job_stream *stream = &job->streams[index];
    bool may_read = stream->is_source && stream->credit && has_room(mux);

    stream->watch = NULL;
    if (stream->fd < 0)
        return true;
    if (!stream->is_source && stream->credit >= STREAM_WINDOW / 4 && has_room(mux)) {
        send_frame(mux, FRAME_CREDIT, job->id, index,
                   span_bytes(&stream->credit, sizeof stream->credit));
        stream->credit = 0;
    }
    if (may_read || stream->pending.len) {
        stream->watch = &mux->watched[(*count)++];
        *stream->watch = (struct pollfd){.fd = stream->fd, .events = may_read ? POLLIN : POLLOUT};
    }
    return !(may_read && stream->drain_limit);
}

static bool take_stream_frame(struct mux *mux, const struct frame_header *header, struct span data)
{
    struct job *job = mux_find_job(mux, header->job);
    struct job_stream *stream =
        job && header->stream < STREAM_COUNT ? &job->streams[header->stream] : NULL;
    uint32_t credit;

    /* This end may have closed the stream while the frame was on its way. */
    if (!stream || stream->fd < 0)
        return header->stream < STREAM_COUNT;
    if (stream->is_source != (header->type == FRAME_CREDIT || header->type == FRAME_REFUSE))
        return false;
    if (header->type == FRAME_REFUSE) {
        close_stream(stream);
    } else if (header->type == FRAME_CREDIT) {
        if (data.len != sizeof credit)
            return false;
        memcpy(&credit, data.data, sizeof credit);
        if (credit > STREAM_WINDOW - stream->credit)
            return false;
        stream->credit += credit;
    } else {
        if (stream->has_ended || stream->credit + stream->pending.len + data.len > STREAM_WINDOW)
            return false;
        stream->has_ended = header->type == FRAME_END;
        queue_add(&stream->pending, data);
        mux->bytes_moved += data.len;
        serve_sink(mux, job, header->stream);
    }
    return true;
}

static enum mux_state take_frames(struct mux *mux)
{
    ssize_t len = read(mux->channel, mux->incoming + mux->incoming_len,
                       sizeof mux->incoming - mux->incoming_len);
    struct frame_header header;

    if (len <= 0)
        return len < 0 && errno == EAGAIN ? MUX_OPEN : MUX_CLOSED;

    struct span rest = span_bytes(mux->incoming, mux->incoming_len + (size_t)len);

    while (rest.len >= sizeof header) {
        memcpy(&header, rest.data, sizeof header);

        bool is_stream_frame = header.type >= FRAME_DATA && header.type <= FRAME_REFUSE;
        struct span data = span_first(span_after(rest, sizeof header), header.len);

        if (header.len > (is_stream_frame ? FRAME_DATA_MAX : REPORT_DATA_MAX))
            return MUX_PROTOCOL_ERROR;
        if (data.len < header.len)
            break;
        if (!(is_stream_frame ? take_stream_frame : mux->on_frame)(mux, &header, data))
            return MUX_PROTOCOL_ERROR;
        rest = span_after(rest, sizeof header + data.len);
    }
    memmove(mux->incoming, rest.data, rest.len);
    mux->incoming_len = rest.len;
    return MUX_OPEN;
}

static void serve_stream(struct mux *mux, struct job *job, size_t index)
{
    const struct job_stream *stream = &job->streams[index];

    if (!stream->watch || !(stream->watch->revents || stream->drain_limit))
        return;
    if (!stream->is_source)
        serve_sink(mux, job, index);
    else
        serve_source(mux, job, index);
}

enum mux_state mux_turn(struct mux *mux, struct pollfd *own, size_t own_count, int timeout_ms)
{
    struct pollfd *channel = &mux->watched[own_count];
    size_t count = own_count + 1;
    struct job *job;

    if (mux->outgoing.len)
        write_queue(mux->channel, &mux->outgoing);
    LIST_FOREACH (job, &mux->jobs, link)
        for (size_t i = 0; i < STREAM_COUNT; i++)
            if (!prepare_stream(mux, job, i, &count))
                timeout_ms = 0;
    *channel = (struct pollfd){.fd = mux->channel,
                               .events = mux->outgoing.len ? POLLIN | POLLOUT : POLLIN};
    for (size_t i = 0; i < own_count; i++)
        mux->watched[i] = (struct pollfd){.fd = own[i].fd, .events = own[i].events};
    poll(mux->watched, count, timeout_ms);
    for (size_t i = 0; i < own_count; i++)
        own[i].revents = mux->watched[i].revents;
    LIST_FOREACH (job, &mux->jobs, link)
        for (size_t i = 0; i < STREAM_COUNT; i++)
            serve_stream(mux, job, i);
    if (mux->outgoing.failed)
        return MUX_CLOSED;
    return channel->revents & ~POLLOUT ? take_frames(mux) : MUX_OPEN;
}

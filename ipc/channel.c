#include "ipc/channel.h"

#include <errno.h>
#include <sys/socket.h>

/* A frame is a 4-byte length, a byte that says whether a socket belongs to it, and a message.
 * Sockets are sent no later than their frames, and are taken in the same order. */
enum {
    HEADER_SIZE = 5,
    READ_SIZE = 65536,
    UNHURRIED_US = 10 * 1000,
    UNHURRIED_SIZE = READ_SIZE / 2,
    SOCKETS_PER_WRITE = 64,
    UP_MESSAGE_MAX = 128 << 10,
    DOWN_MESSAGE_MAX = 64 << 20,
    CONGESTED_AT = 1 << 20,
    BACKLOG_MAX = 128 << 20,
};

struct outgoing_socket {
    int fd;
    uint64_t frame_at; /* counted from the first byte ever sent */
};

union socket_cargo {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(SOCKETS_PER_WRITE * sizeof(int))];
};

struct channel {
    int fd;
    enum channel_side side;
    const struct channel_handlers *handlers;
    void *context;
    struct event *readable;
    struct event *writable;
    struct event *overdue;
    struct buffer in;
    struct buffer in_sockets; /* of int */
    struct buffer out;
    struct buffer out_sockets; /* of struct outgoing_socket */
    uint64_t written;
    bool was_congested;
    bool is_writing; /* until `out` is empty */
    bool ended;
};

static void end(struct channel *channel, const char *why)
{
    channel->ended = true;
    event_del(channel->readable);
    event_del(channel->writable);
    event_del(channel->overdue);
    channel->handlers->ended(why, channel->context);
}

/* Unlike a plain drop, this leaves no copy of a lease behind the buffer's end. */
static void discard(struct buffer *buffer, size_t len)
{
    buffer_drop_front(buffer, len);
    if (len)
        explicit_bzero(buffer->data + buffer->len, len);
    if (buffer->len == 0 && buffer->capacity > 4 * READ_SIZE)
        buffer_free(buffer);
}

static ssize_t write_some(struct channel *channel)
{
    const struct outgoing_socket *sockets = (void *)channel->out_sockets.data;
    size_t count = channel->out_sockets.len / sizeof *sockets;
    struct iovec bytes = {.iov_base = channel->out.data, .iov_len = channel->out.len};
    struct msghdr header = {.msg_iov = &bytes, .msg_iovlen = 1};
    union socket_cargo cargo = {0};

    if (count > SOCKETS_PER_WRITE) {
        count = SOCKETS_PER_WRITE;
        bytes.iov_len = sockets[count].frame_at - channel->written;
    }
    if (count) {
        cargo.header.cmsg_level = SOL_SOCKET;
        cargo.header.cmsg_type = SCM_RIGHTS;
        cargo.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        for (size_t i = 0; i < count; i++)
            memcpy(cargo.bytes + CMSG_LEN(i * sizeof(int)), &sockets[i].fd, sizeof(int));
        header.msg_control = &cargo;
        header.msg_controllen = CMSG_SPACE(count * sizeof(int));
    }

    ssize_t len = sendmsg(channel->fd, &header, MSG_NOSIGNAL);

    if (len < 0)
        return len;
    for (size_t i = 0; i < count; i++)
        close(sockets[i].fd);
    buffer_drop_front(&channel->out_sockets, count * sizeof *sockets);
    discard(&channel->out, (size_t)len);
    channel->written += (size_t)len;
    return len;
}

static void tell_if_caught_up(struct channel *channel)
{
    if (!channel->was_congested || channel_is_congested(channel) || !channel->handlers->caught_up)
        return;
    channel->was_congested = false;
    channel->handlers->caught_up(channel->context);
}

/* Returns why the channel must end, or NULL. */
static const char *write_what_fits(struct channel *channel)
{
    if (channel->out.failed || channel->out_sockets.failed)
        return "messages to it piled up";
    channel->was_congested |= channel_is_congested(channel);
    while (channel->out.len) {
        if (write_some(channel) >= 0 || errno == EINTR)
            continue;
        if (errno == EAGAIN) {
            event_add(channel->writable, NULL);
            tell_if_caught_up(channel);
        } else if (errno != EPIPE) { /* after which reading finds what is left, and the end */
            return strerror(errno);
        }
        return NULL;
    }
    channel->is_writing = false;
    tell_if_caught_up(channel);
    return NULL;
}

static void on_writable(evutil_socket_t fd, short what, void *channel)
{
    const char *failure = write_what_fits(channel);

    (void)fd, (void)what;
    if (failure)
        end(channel, failure);
}

static void write_soon(struct channel *channel)
{
    if (!channel->ended && (!channel->is_writing || channel->out.failed))
        event_active(channel->writable, EV_WRITE, 0);
    channel->is_writing = true;
}

/* Returns where the frame starts, for end_frame(). Takes over `socket`, which may be -1. */
static size_t begin_frame(struct channel *channel, int socket)
{
    size_t start = channel->out.len;

    if (socket >= 0) {
        struct outgoing_socket outgoing = {.fd = socket, .frame_at = channel->written + start};

        buffer_add(&channel->out_sockets, span_bytes(&outgoing, sizeof outgoing));
        if (channel->out_sockets.failed)
            close(socket);
    }
    buffer_add_number(&channel->out, socket >= 0, HEADER_SIZE);
    return start;
}

static void end_frame(struct channel *channel, size_t start)
{
    struct buffer *out = &channel->out;
    uint32_t len = htonl((uint32_t)(out->len - start - HEADER_SIZE));

    out->failed |= out->len > BACKLOG_MAX || channel->ended;
    if (!out->failed)
        memcpy(out->data + start, &len, sizeof len);
}

static void enqueue(struct channel *channel, const struct message *message, int socket)
{
    size_t start = begin_frame(channel, socket);

    message_encode(message, &channel->out);
    end_frame(channel, start);
}

void channel_send(struct channel *channel, const struct message *message)
{
    enqueue(channel, message, -1);
    write_soon(channel);
}

void channel_send_unhurried(struct channel *channel, const struct message *message)
{
    bool is_first = channel->out.len == 0 && !channel->ended;

    enqueue(channel, message, -1);
    if (channel->out.failed || channel->out.len >= UNHURRIED_SIZE ||
        (is_first && evtimer_add(channel->overdue, (&(struct timeval){0, UNHURRIED_US})) < 0))
        write_soon(channel);
}

void channel_send_socket(struct channel *channel, const struct message *message, int socket)
{
    enqueue(channel, message, socket);
    write_soon(channel);
}

void channel_send_frame(struct channel *channel, const struct buffer *frame, int socket)
{
    size_t start = begin_frame(channel, socket);

    buffer_add(&channel->out, buffer_span(frame));
    channel->out.failed |= frame->failed;
    end_frame(channel, start);
    write_soon(channel);
}

void channel_abandon(struct channel *channel)
{
    channel->out.failed = true;
    write_soon(channel);
}

bool channel_is_congested(const struct channel *channel)
{
    return channel->out.len > CONGESTED_AT;
}

static ssize_t read_some(struct channel *channel)
{
    struct iovec bytes = {.iov_base = buffer_reserve(&channel->in, READ_SIZE),
                          .iov_len = READ_SIZE};
    struct msghdr header = {.msg_iov = &bytes, .msg_iovlen = 1};
    union socket_cargo cargo = {0};

    if (!bytes.iov_base) {
        errno = ENOMEM;
        return -1;
    }
    /* Without room for them, the kernel closes any descriptors that a confined peer sends. */
    if (channel->side == CHANNEL_CONFINED_END) {
        header.msg_control = &cargo;
        header.msg_controllen = sizeof cargo;
    }

    ssize_t len = recvmsg(channel->fd, &header, MSG_CMSG_CLOEXEC);

    if (len <= 0)
        return len;
    if (header.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return -1;
    }
    if (header.msg_controllen)
        buffer_add(&channel->in_sockets,
                   span_bytes(cargo.bytes + CMSG_LEN(0), cargo.header.cmsg_len - CMSG_LEN(0)));
    channel->in.len += (size_t)len;
    return len;
}

static struct result deliver(struct channel *channel, struct span bytes, bool has_socket)
{
    struct message message;
    int socket = -1;

    if (!channel->handlers->frame)
        TRY(message_decode(bytes, &message));
    if (has_socket) {
        if (channel->in_sockets.len == 0)
            return RESULT_FAILED;
        memcpy(&socket, channel->in_sockets.data, sizeof socket);
        buffer_drop_front(&channel->in_sockets, sizeof socket);
    }
    return channel->handlers->frame
               ? channel->handlers->frame(bytes, socket, channel->context)
               : channel->handlers->message(&message, socket, channel->context);
}

static struct result deliver_whole_frames(struct channel *channel)
{
    size_t max = channel->side == CHANNEL_TRUSTED_END ? UP_MESSAGE_MAX : DOWN_MESSAGE_MAX;
    struct span rest = buffer_span(&channel->in);

    for (;;) {
        struct cursor frame = cursor_over(rest);
        uint32_t len = cursor_u32(&frame);
        bool has_socket = cursor_u8(&frame);
        struct span bytes = cursor_take(&frame, len);

        if (len > max)
            return RESULT_FAILED;
        if (frame.failed)
            break;
        TRY(deliver(channel, bytes, has_socket));
        rest = frame.rest;
    }
    discard(&channel->in, channel->in.len - rest.len);
    return RESULT_OK;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct channel *channel = context;
    ssize_t len = read_some(channel);

    (void)fd, (void)what;
    if (len < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (len <= 0) {
        end(channel, len == 0 || errno == ECONNRESET ? "it has ended" : strerror(errno));
        return;
    }

    struct result delivered = deliver_whole_frames(channel);

    if (channel->handlers->batch_done)
        channel->handlers->batch_done(channel->context);
    if (result_failed(delivered))
        end(channel, "it sent a message that makes no sense");
}

struct pollfd channel_pollfd(const struct channel *channel)
{
    return (struct pollfd){.fd = channel->fd, .events = POLLIN | (channel->out.len ? POLLOUT : 0)};
}

void channel_work(struct channel *channel)
{
    const char *failure = channel->ended ? NULL : write_what_fits(channel);

    if (failure)
        end(channel, failure); /* whose handler may free the channel */
    else if (!channel->ended)
        on_readable(channel->fd, EV_READ, channel);
}

struct channel *channel_new(struct event_base *loop, int fd, enum channel_side side,
                            const struct channel_handlers *handlers, void *context)
{
    struct channel *channel = malloc(sizeof *channel);

    if (!channel) {
        close(fd);
        return NULL;
    }
    *channel = (struct channel){
        .fd = fd,
        .side = side,
        .handlers = handlers,
        .context = context,
        .readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, channel),
        .writable = event_new(loop, fd, EV_WRITE, on_writable, channel),
        .overdue = evtimer_new(loop, on_writable, channel),
    };
    if (channel->readable && channel->writable && channel->overdue &&
        event_add(channel->readable, NULL) == 0)
        return channel;
    channel_free(channel);
    return NULL;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;

    const struct outgoing_socket *outgoing = (void *)channel->out_sockets.data;
    const int *incoming = (void *)channel->in_sockets.data;

    for (size_t i = 0; i < channel->out_sockets.len / sizeof *outgoing; i++)
        close(outgoing[i].fd);
    for (size_t i = 0; i < channel->in_sockets.len / sizeof *incoming; i++)
        close(incoming[i]);
    if (channel->readable)
        event_free(channel->readable);
    if (channel->writable)
        event_free(channel->writable);
    if (channel->overdue)
        event_free(channel->overdue);
    buffer_free(&channel->in);
    buffer_free(&channel->in_sockets);
    buffer_free(&channel->out);
    buffer_free(&channel->out_sockets);
    close(channel->fd);
    free(channel);
}

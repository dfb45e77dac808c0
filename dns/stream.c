/* The resolver's TCP side (RFC 7766). */
#include <errno.h>
#include <sys/socket.h>

#include "base/cursor.h"
#include "dns/lookup.h"

enum {
    STREAMS_MAX = 128,
    IDLE_TIMEOUT_S = 30
};

struct dns_stream {
    LIST_ENTRY(dns_stream) link;
    struct resolver *resolver;
    int fd;
    struct event *readable;
    struct buffer in;
    size_t unanswered;
    bool ended;
    bool broken;
};

static void stream_close(struct dns_stream *stream)
{
    lookups_cancel(stream->resolver, stream);
    LIST_REMOVE(stream, link);
    stream->resolver->stream_count--;
    if (stream->readable)
        event_free(stream->readable);
    close(stream->fd);
    buffer_free(&stream->in);
    free(stream);
}

/* A client that lets its socket fill up with replies is not reading them, and is dropped. */
void dns_stream_reply(struct dns_stream *stream, struct span reply)
{
    CLEANUP(buffer_free) struct buffer framed = {0};

    buffer_add_prefixed(&framed, reply, 2);
    stream->broken |= reply.len == 0 || framed.failed ||
                      write(stream->fd, framed.data, framed.len) != (ssize_t)framed.len;
    if (--stream->unanswered == 0 && stream->ended)
        stream->broken = true;
    if (stream->broken)
        event_active(stream->readable, EV_TIMEOUT, 0);
}

static void read_queries(struct dns_stream *stream)
{
    struct span rest = buffer_span(&stream->in);

    while (!stream->broken) {
        struct cursor in = cursor_over(rest);
        uint16_t len = cursor_u16(&in);
        struct span query = cursor_take(&in, len);

        if (len > DNS_QUERY_MAX) {
            lookup_record_refusal(stream->resolver, "tcp", reason_of(REASON_NOT_A_QUERY));
            stream->broken = true;
        }
        if (in.failed || stream->broken)
            break;
        rest = in.rest;
        stream->unanswered++;
        lookup_start(stream->resolver, query, &(struct dns_requester){.stream = stream});
    }
    buffer_drop_front(&stream->in, stream->in.len - rest.len);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct dns_stream *stream = context;
    char *room = buffer_reserve(&stream->in, DNS_QUERY_MAX);

    if (what & EV_TIMEOUT || !room ||
        channel_is_congested(stream->resolver->setup.uplink->channel)) {
        stream_close(stream);
        return;
    }

    ssize_t len = read(fd, room, DNS_QUERY_MAX);

    if (len > 0) {
        stream->in.len += (size_t)len;
        read_queries(stream);
    } else if (len == 0 && stream->unanswered) {
        stream->ended = true;
        event_del(stream->readable);
    } else if (len == 0 || errno != EAGAIN) {
        stream->broken = true;
    }
    if (stream->broken)
        stream_close(stream);
}

void resolver_serve_stream(struct resolver *resolver, int socket)
{
    struct dns_stream *stream =
        resolver->stream_count < STREAMS_MAX ? calloc(1, sizeof *stream) : NULL;

    if (!stream) {
        lookup_record_refusal(resolver, "tcp", reason_of(REASON_TOO_MANY_DNS_CONNECTIONS));
        close(socket);
        return;
    }
    stream->resolver = resolver;
    stream->fd = socket;
    stream->readable =
        event_new(resolver->setup.loop, socket, EV_READ | EV_PERSIST, on_readable, stream);
    LIST_INSERT_HEAD(&resolver->streams, stream, link);
    resolver->stream_count++;
    if (!stream->readable ||
        event_add(stream->readable, &(struct timeval){.tv_sec = IDLE_TIMEOUT_S, .tv_usec = 0}) < 0)
        stream_close(stream);
}

void dns_streams_close(struct resolver *resolver)
{
    for (struct dns_stream *stream = LIST_FIRST(&resolver->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream_close(stream);
    }
}

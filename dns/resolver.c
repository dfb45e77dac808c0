/* The resolver's UDP side: receives queries and sends replies, both in batches. */
#include "dns/lookup.h"

static void send_replies(evutil_socket_t fd, short what, void *context)
{
    struct resolver *resolver = context;

    (void)fd, (void)what;
    datagrams_send(resolver->setup.udp, resolver->replies, resolver->reply_count);
    resolver->reply_count = 0;
}

void resolver_reply(struct resolver *resolver, const struct dns_requester *requester,
                    const struct dns_query *query, enum rcode rcode, struct span records)
{
    struct buffer *bytes = &resolver->reply_bytes[resolver->reply_count];

    bytes->len = 0;
    query_reply(query, rcode, records, requester->stream ? UINT16_MAX : DNS_DATAGRAM_MAX, bytes);
    if (bytes->failed)
        buffer_free(bytes);
    if (requester->stream)
        dns_stream_reply(requester->stream, buffer_span(bytes));
    if (requester->stream || bytes->len == 0)
        return;
    resolver->replies[resolver->reply_count++] =
        (struct datagram){.bytes = bytes->data,
                          .len = bytes->len,
                          .from = {.address = requester->server},
                          .to = requester->client};
    if (resolver->reply_count == 1)
        event_active(resolver->replies_due, EV_TIMEOUT, 0);
    if (resolver->reply_count == DATAGRAM_BATCH_MAX)
        send_replies(-1, 0, resolver);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    static char bytes[DATAGRAM_BATCH_MAX][DNS_QUERY_MAX];
    struct resolver *resolver = context;
    struct datagram queries[DATAGRAM_BATCH_MAX];

    (void)what;
    for (size_t i = 0; i < DATAGRAM_BATCH_MAX; i++)
        queries[i] = (struct datagram){.bytes = bytes[i], .len = sizeof bytes[i]};

    size_t count = datagrams_receive(fd, queries, DATAGRAM_BATCH_MAX);

    /* A query that cannot be recorded is not answered. The client will ask again. */
    for (size_t i = 0; i < count && !channel_is_congested(resolver->setup.uplink->channel); i++)
        lookup_start(
            resolver, span_bytes(queries[i].bytes, queries[i].len),
            &(struct dns_requester){.client = queries[i].from, .server = queries[i].to.address});
}

struct resolver *resolver_new(const struct resolver_setup *setup)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);

    if (!resolver)
        return NULL;
    resolver->setup = *setup;
    resolver->readable =
        event_new(setup->loop, setup->udp, EV_READ | EV_PERSIST, on_readable, resolver);
    resolver->replies_due = event_new(setup->loop, -1, 0, send_replies, resolver);
    if (resolver->readable && resolver->replies_due && event_add(resolver->readable, NULL) == 0)
        return resolver;
    resolver_free(resolver);
    return NULL;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    dns_streams_close(resolver);
    lookups_cancel(resolver, NULL);
    if (resolver->readable)
        event_free(resolver->readable);
    if (resolver->replies_due)
        event_free(resolver->replies_due);
    for (size_t i = 0; i < DATAGRAM_BATCH_MAX; i++)
        buffer_free(&resolver->reply_bytes[i]);
    free(resolver);
}

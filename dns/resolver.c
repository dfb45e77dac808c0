/* Queries that come as datagrams. */
#include "base/datagram.h"
#include "dns/lookup.h"

enum {
    DATAGRAMS_PER_TURN = 64
};

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct resolver *resolver = context;
    char bytes[DNS_QUERY_MAX];
    struct endpoint server;
    struct asker asker = {0};

    (void)what;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        ssize_t len = datagram_receive(fd, bytes, sizeof bytes, &asker.client, &server);

        if (len < 0)
            return;
        asker.server = server.address;
        /* What cannot be recorded is not answered; the client asks again. */
        if (!channel_is_congested(resolver->setup.uplink->channel))
            lookup_start(resolver, span_bytes(bytes, (size_t)len), &asker);
    }
}

struct resolver *resolver_new(const struct resolver_setup *setup)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);

    if (!resolver)
        return NULL;
    resolver->setup = *setup;
    resolver->readable =
        event_new(setup->loop, setup->udp, EV_READ | EV_PERSIST, on_readable, resolver);
    if (resolver->readable && event_add(resolver->readable, NULL) == 0)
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
    free(resolver);
}

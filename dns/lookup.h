/* Takes one query from its bytes to its reply, whichever way it came. For dns/ alone. */
#pragma once

#include <sys/queue.h>

#include "dns/query.h"
#include "dns/resolver.h"

struct resolver {
    struct resolver_setup setup;
    struct event *readable;
    LIST_HEAD(, lookup) lookups; /* that wait for netd */
    size_t lookup_count;
    LIST_HEAD(, dns_stream) streams;
    size_t stream_count;
};

/* Where a reply goes: over a stream, or else as a datagram. */
struct asker {
    struct dns_stream *stream;
    struct endpoint client;
    struct address server;
};

/* The reply may be sent before this returns. */
void lookup_start(struct resolver *resolver, struct span bytes, const struct asker *asker);
/* Drops the lookups of one stream; with NULL, those that came as datagrams. */
void lookups_cancel(struct resolver *resolver, const struct dns_stream *stream);
void lookup_record_refusal(struct resolver *resolver, bool over_tcp, const char *reason);

/* Each query of a stream gets one call; `reply` is empty if there is none. It never frees. */
void dns_stream_reply(struct dns_stream *stream, struct span reply);
void dns_streams_close(struct resolver *resolver);

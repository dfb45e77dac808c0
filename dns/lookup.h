/* Takes one query from its bytes to its reply, whichever way it came. For dns/ alone. */
#pragma once

#include <sys/queue.h>

#include "base/datagram.h"
#include "dns/query.h"
#include "dns/resolver.h"

struct resolver {
    struct resolver_setup setup;
    struct event *readable;
    struct event *replies_due;
    struct datagram replies[DATAGRAM_BATCH_MAX]; /* that go out at the end of this turn */
    struct buffer reply_bytes[DATAGRAM_BATCH_MAX];
    size_t reply_count;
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

/* The reply may be given before this returns. */
void lookup_start(struct resolver *resolver, struct span bytes, const struct asker *asker);
/* Drops the lookups of one stream; with NULL, those that came as datagrams. */
void lookups_cancel(struct resolver *resolver, const struct dns_stream *stream);
void lookup_record_refusal(struct resolver *resolver, bool over_tcp, struct reason reason);

void resolver_reply(struct resolver *resolver, const struct asker *asker, const struct query *query,
                    enum rcode rcode, struct span records);

/* Each query of a stream gets one call; `reply` is empty if there is none. It never frees. */
void dns_stream_reply(struct dns_stream *stream, struct span reply);
void dns_streams_close(struct resolver *resolver);

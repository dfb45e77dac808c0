/* The resolver's internals: the way of one query, over UDP or TCP, from its bytes to its reply. */
#pragma once

#include <sys/queue.h>

#include "base/datagram.h"
#include "dns/query.h"
#include "dns/resolver.h"

struct resolver {
    struct resolver_setup setup;
    struct event *readable;
    struct event *replies_due;
    struct datagram replies[DATAGRAM_BATCH_MAX]; /* sent at the end of this turn */
    struct buffer reply_bytes[DATAGRAM_BATCH_MAX];
    size_t reply_count;
    LIST_HEAD(, dns_lookup) lookups; /* those that wait for netd's answer */
    size_t lookup_count;
    LIST_HEAD(, dns_stream) streams;
    size_t stream_count;
};

/* Where a reply goes: to `stream` if that is set, or else in a datagram. */
struct dns_requester {
    struct dns_stream *stream;
    struct endpoint client;
    struct address server;
};

/* The reply may be sent before this function returns. */
void lookup_start(struct resolver *resolver, struct span bytes,
                  const struct dns_requester *requester);
/* Drops the lookups of one TCP connection. If `stream` is NULL, it drops those that came over
 * UDP. */
void lookups_cancel(struct resolver *resolver, const struct dns_stream *stream);
/* Records a refusal that is about no name. `proto` is "tcp" or "udp". */
void lookup_record_refusal(struct resolver *resolver, const char *proto, struct reason reason);

void resolver_reply(struct resolver *resolver, const struct dns_requester *requester,
                    const struct dns_query *query, enum rcode rcode, struct span records);

/* Called once for each query on the stream. `reply` is empty if the query gets none. The stream is
 * never freed during this call. */
void dns_stream_reply(struct dns_stream *stream, struct span reply);
void dns_streams_close(struct resolver *resolver);

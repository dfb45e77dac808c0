/* The gate's state, and the functions that its files share. */
#pragma once

#include <netinet/in.h>

#include <linux/netfilter_ipv4.h> /* SO_ORIGINAL_DST, which has the same number for IPv6 */

#include "dns/resolver.h"
#include "tls-mitm/http/pool.h"
#include "tls-mitm/tls/hello.h"
#include "tls-mitm/transport/connection.h"

/* A fatal TLS alert, as a whole record. */
#define ALERT_ACCESS_DENIED "\x15\x03\x03\x00\x02\x02\x31"

enum tls_handling {
    TLS_RELAYED,
    TLS_INTERCEPTED,
};

struct gate_stop {
    uint32_t id;
    bool waits_for_uploads;
    bool is_interrupted;
    uint64_t began_ms;
    uint64_t moved_ms;
    uint64_t drained_s; /* seconds of waiting that were reported to netd */
    /* Read from the sandbox by the connections that were open at `moved_ms`. */
    uint64_t bytes_taken;
};

struct gate {
    struct proxy proxy;
    struct origin_pool origin_pool;
    struct stand_ins stand_ins;
    struct resolver *resolver;
    struct event *accepting;
    struct event *datagrams;
    struct event *ticker;
    struct table udp_flows;
    struct gate_stop stop;
    bool stopped;
    bool shares_namespace;
};

extern const struct channel_handlers gate_channel_handlers;

/* Closes and records every connection, and then acknowledges the message `id`. Uploads that are
 * under way get time to finish: a second, or much longer with `waits_for_uploads`. A second call
 * ends that wait. */
MUST_USE struct result gate_stop(struct gate *gate, uint32_t id, bool waits_for_uploads);

/* Starts accepting the sandbox's traffic. */
MUST_USE struct result gate_listen(struct gate *gate);
void gate_stop_listening(struct gate *gate);

/* Returns where the sandbox was going: the name behind a stand-in address, or else the address
 * itself. `protocol` is IPPROTO_TCP or IPPROTO_UDP. */
struct destination gate_destination(const struct gate *gate, struct endpoint endpoint,
                                    int protocol);

void udp_on_readable(evutil_socket_t fd, short what, void *context);

/* These two functions each give a connection its role. */
void tls_hello_start(struct connection *connection);
/* The first `hello_size` bytes are a ClientHello that has been checked. It is 0 for raw TCP. */
void relay_start(struct connection *connection, size_t hello_size);

/* Returns false, after denying the connection, unless the ClientHello names the connection's host.
 * A ClientHello may leave the name out if the connection will be intercepted. */
bool tls_hello_check_name(struct connection *connection, const struct hello *hello,
                          enum tls_handling handling);
/* Denies the connection so that a TLS client reports a refusal, and not a network fault. */
void deny_with_tls_alert(struct connection *connection, const char *rule, struct reason reason);

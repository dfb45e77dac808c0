/* The gate's state, and the parts that work on it. */
#pragma once

#include <netinet/in.h>

#include <linux/netfilter_ipv4.h> /* SO_ORIGINAL_DST, which has the same number for IPv6 */

#include "dns/resolver.h"
#include "tls-mitm/tls/hello.h"
#include "tls-mitm/transport/connection.h"

/* A fatal TLS alert, as a whole record. */
#define ALERT_ACCESS_DENIED "\x15\x03\x03\x00\x02\x02\x31"

struct gate_stop {
    uint32_t id;
    bool is_patient;
    bool is_interrupted;
    uint64_t began_ms;
    uint64_t moved_ms;
    uint64_t drained_s;   /* as netd has been told */
    uint64_t bytes_taken; /* from the sandbox, by the connections that were open at `moved_ms` */
};

struct gate {
    struct proxy proxy;
    struct stand_ins stand_ins;
    struct resolver *resolver;
    struct event *accepting;
    struct event *datagrams;
    struct event *ticker;
    struct table flows;
    struct gate_stop stop;
    bool stopped;
    bool shares_namespace;
};

extern const struct channel_handlers gate_channel_handlers;

/* Answers the order `id` once every connection is closed and recorded. A second call ends the wait.
 */
MUST_USE struct result gate_stop(struct gate *gate, uint32_t id, bool is_patient);

/* Starts to take the sandbox's traffic. */
MUST_USE struct result gate_listen(struct gate *gate);
void gate_stop_listening(struct gate *gate);

/* Tells where the sandbox was going, by the name behind a stand-in or by address. */
struct destination gate_destination(const struct gate *gate, struct endpoint endpoint, bool udp);

void flows_on_readable(evutil_socket_t fd, short what, void *context);

/* Each gives a connection its role. */
void opening_start(struct connection *connection);
/* `hello_size` bytes are a ClientHello that was checked; 0 on raw TCP. */
void relay_start(struct connection *connection, size_t hello_size);

/* Denies the connection, and returns false, unless the hello names its host. One that will be
 * opened may name none. */
bool opening_check_name(struct connection *connection, const struct hello *hello, bool will_open);
/* Denies it in a way that a TLS client reports as a refusal, not as a fault of the network. */
void opening_deny(struct connection *connection, const char *rule, struct reason reason);

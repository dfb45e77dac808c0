/* A sandbox's connection: decided, resolved, screened, recorded, and only then dialled. */
#include <errno.h>

#include "base/clock.h"
#include "base/owning_event.h"
#include "netd/broker.h"
#include "netd/upstream/outbound.h"
#include "netd/upstream/tunnel.h"
#include "policy/ranges.h"
#include "policy/rule.h"

enum {
    DIALS_MAX = 16384,
    EARLY_DATAGRAMS_SIZE_MAX = 16384, /* kept while a flow's name is resolved */
    DATAGRAMS_PER_TURN = 64,
};

struct upstream_dial {
    struct broker *broker;
    uint32_t id;
    uint64_t conn;
    struct destination destination;
    bool inspected;
    uint64_t started_ms;
    bool has_kept;
    struct address kept;  /* where the gate has an idle connection */
    struct address tried; /* the address of the latest `connect` record */
    size_t try_count;
    struct name_request lookup;
    struct connector connector; /* has the screened addresses, also for a tunnel or UDP */
    struct tunnel tunnel;
    size_t next_tunneled;
    struct buffer request_line; /* if the proxy could be given that in place of CONNECT */
    bool has_refused_address;   /* screening has taken out some of the name's */
    struct event *datagrams;    /* of an open UDP flow */
    struct buffer early_datagrams;
};

static struct span key_of(const uint32_t *id)
{
    return span_bytes(id, sizeof *id);
}

static struct audit_event event_for(const struct upstream_dial *dial, enum event_kind kind)
{
    struct audit_event event = event_about(kind, &dial->destination);

    event.conn = dial->conn;
    event.inspected = dial->inspected;
    if (!address_is_unset(dial->tried))
        event.ip = dial->tried;
    return event;
}

static void dial_free(void *value)
{
    struct upstream_dial *dial = value;

    names_cancel(&dial->lookup);
    connector_stop(&dial->connector);
    tunnel_stop(&dial->tunnel);
    close_event(&dial->datagrams);
    buffer_free(&dial->request_line);
    buffer_free(&dial->early_datagrams);
    free(dial);
}

static void dial_remove(struct upstream_dial *dial)
{
    dial_free(table_remove(&dial->broker->dials, key_of(&dial->id)));
}

static struct message answer_for(const struct upstream_dial *dial, enum request_outcome outcome,
                                 const char *rule, struct reason reason)
{
    return (struct message){
        .type = MESSAGE_DIALED,
        .id = dial->id,
        .dialed = {.outcome = outcome, .ip = dial->tried, .rule = rule, .reason = reason}};
}

static void deny(struct upstream_dial *dial, struct decision decision)
{
    struct audit_event event = event_for(dial, EVENT_CONNECT);
    struct message answer =
        answer_for(dial, OUTCOME_DENIED, rule_text(decision.rule), decision.reason);

    event_set_decision(&event, decision);
    audit_add(dial->broker->log, &event);
    gate_send(dial->broker, &answer);
    dial_remove(dial);
}

/* Each address gets its record before a packet goes to it, under the policy of that moment. */
static bool record_connect(struct upstream_dial *dial, struct address address, struct reason remark)
{
    struct broker *broker = dial->broker;
    struct decision decision = policy_decide_connection(broker->policy, &dial->destination);

    if (!decision_passes(decision) ||
        (!address_is_unset(address) &&
         !decision_passes(screen_addresses(broker, &dial->destination, &address, &(size_t){1}))))
        return false;
    dial->tried = address;

    struct audit_event event = event_for(dial, EVENT_CONNECT);

    event_set_decision(&event, decision);
    event.reason = event.reason.code ? event.reason : remark;
    dial->try_count++;
    audit_add(broker->log, &event);
    return true;
}

static bool record_try(struct address address, void *context)
{
    struct upstream_dial *dial = context;

    return record_connect(dial, address,
                          reason_of(dial->try_count ? REASON_NEXT_ADDRESS : REASON_NONE)) &&
           broker_flush(dial->broker);
}

static void record_end(struct upstream_dial *dial, struct reason reason)
{
    if (dial->try_count == 0)
        record_try((struct address){0}, dial);

    struct audit_event event = event_for(dial, EVENT_CLOSE);

    event.reason = reason;
    event.ms = clock_ms() - dial->started_ms;
    audit_add(dial->broker->log, &event);
}

static void fail(struct upstream_dial *dial, struct reason reason)
{
    record_end(dial, reason);

    struct message answer = answer_for(dial, OUTCOME_FAILED, NULL, reason);

    gate_send(dial->broker, &answer);
    dial_remove(dial);
}

static void hand_over(struct upstream_dial *dial, int socket)
{
    struct broker *broker = dial->broker;
    struct decision decision = policy_decide_connection(broker->policy, &dial->destination);
    struct message answer = answer_for(dial, OUTCOME_OK, NULL, reason_of(REASON_NONE));

    answer.dialed.is_for_request = dial->tunnel.is_for_request;
    if (decision_passes(decision) && !address_is_unset(dial->tried))
        decision = policy_screen(broker->policy, &dial->destination, dial->tried, NULL, 0);
    if (!decision_passes(decision)) {
        close(socket);
        deny(dial, decision);
        return;
    }
    channel_send_socket(broker->gate, &answer, socket);
    dial_remove(dial);
}

static void on_connected(int socket, struct address address, int cause, void *context)
{
    struct upstream_dial *dial = context;

    if (socket < 0) {
        fail(dial, reason_with(REASON_CANNOT_CONNECT, strerror(cause)));
        return;
    }
    dial->tried = address;
    hand_over(dial, socket);
}

static bool has_idle_connection_to(const struct upstream_dial *dial,
                                   const struct address *addresses, size_t count)
{
    for (size_t i = 0; dial->has_kept && i < count; i++)
        if (address_equal(addresses[i], dial->kept))
            return true;
    return false;
}

static void reuse_idle_connection(struct upstream_dial *dial)
{
    if (!record_connect(dial, dial->kept, reason_of(REASON_CONNECTION_REUSED))) {
        fail(dial, reason_with(REASON_CANNOT_CONNECT, strerror(ECANCELED)));
        return;
    }

    struct message answer = answer_for(dial, OUTCOME_OK, NULL, reason_of(REASON_NONE));

    gate_send_once_logged(dial->broker, &answer);
    dial_remove(dial);
}

static void try_tunnel(struct upstream_dial *dial);

static void on_tunneled(enum tunnel_outcome outcome, int socket, struct reason fault,
                        void *context);

static struct tunnel new_tunnel(struct upstream_dial *dial)
{
    return (struct tunnel){.loop = dial->broker->loop,
                           .names = dial->broker->names,
                           .proxy = &dial->broker->upstream.proxy,
                           .done = on_tunneled,
                           .context = dial};
}

/* A request's URL must have the name, which the proxy resolves again. That is not safe if the
 * sandbox may choose any name, since it could take one that then leads to a private address. */
static struct decision decide_name_for_proxy(const struct upstream_dial *dial)
{
    const struct destination *destination = &dial->destination;
    struct decision decision = {.verdict = VERDICT_ALLOW};

    if (!destination->name[0] || proxy_resolves(dial->broker, destination))
        return decision;
    decision = policy_decide_name(dial->broker->policy, destination->name);
    if (dial->has_refused_address)
        return (struct decision){.rule = decision.rule,
                                 .reason = reason_of(REASON_PROXY_MIXED_ADDRESSES)};
    if (!decision.rule || decision.rule->kind == HOST_ANY)
        return (struct decision){.rule = decision.rule,
                                 .reason = reason_of(REASON_PROXY_UNLISTED_NAME)};
    return decision;
}

static void give_request_to_proxy(struct upstream_dial *dial)
{
    struct broker *broker = dial->broker;
    const struct destination *destination = &dial->destination;
    struct decision decision = decide_name_for_proxy(dial);

    if (!decision_passes(decision)) {
        deny(dial, decision);
        return;
    }
    if (!record_connect(dial, destination->address, reason_of(REASON_PROXY_GETS_REQUEST)) ||
        !broker_flush(broker)) {
        fail(dial, reason_with(REASON_CANNOT_CONNECT, strerror(ECANCELED)));
        return;
    }
    dial->tunnel = new_tunnel(dial);
    tunnel_start_request(&dial->tunnel, destination_host(destination).text, destination->port,
                         buffer_span(&dial->request_line));
}

static void on_tunneled(enum tunnel_outcome outcome, int socket, struct reason fault, void *context)
{
    struct upstream_dial *dial = context;

    if (outcome == TUNNEL_OPEN) {
        hand_over(dial, socket);
    } else if (outcome == TUNNEL_UNREACHABLE && dial->next_tunneled < dial->connector.count) {
        try_tunnel(dial);
    } else if (outcome == TUNNEL_REFUSED && dial->request_line.len) {
        dial->broker->port_without_connect = dial->destination.port;
        give_request_to_proxy(dial);
    } else {
        fail(dial, fault);
    }
}

/* The proxy gets the screened address, and the name only if nobody else can resolve it. */
static void try_tunnel(struct upstream_dial *dial)
{
    struct broker *broker = dial->broker;
    struct address address = dial->connector.addresses[dial->next_tunneled++];

    /* CONNECT is not tried again, so that the proxy does not log a refusal for each request. */
    if (dial->request_line.len && broker->port_without_connect == dial->destination.port &&
        decision_passes(decide_name_for_proxy(dial))) {
        give_request_to_proxy(dial);
        return;
    }
    if (!record_try(address, dial)) {
        fail(dial, reason_with(REASON_CANNOT_CONNECT, strerror(ECANCELED)));
        return;
    }
    dial->tunnel = new_tunnel(dial);
    tunnel_start(&dial->tunnel,
                 address_is_unset(address) ? dial->destination.name : address_text(address).text,
                 dial->destination.port);
}

static void on_datagram(evutil_socket_t fd, short what, void *context)
{
    static char bytes[UINT16_MAX];
    struct upstream_dial *dial = context;

    (void)what;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        ssize_t len = recv(fd, bytes, sizeof bytes, 0);

        if (len < 0)
            return;
        if (!channel_is_congested(dial->broker->gate))
            gate_send(dial->broker, &(struct message){.type = MESSAGE_DATAGRAM,
                                                      .id = dial->id,
                                                      .datagram = span_bytes(bytes, (size_t)len)});
    }
}

/* netd relays UDP itself, because a compromised gate could use a UDP socket to send to any address.
 * Connecting the socket sends nothing. */
static void open_flow(struct upstream_dial *dial)
{
    AUTO_CLOSE int fd = -1;
    struct address address = {0};

    for (size_t i = 0; i < dial->connector.count && fd < 0; i++) {
        union socket_address target;

        address = dial->connector.addresses[i];

        socklen_t len = endpoint_to_socket(
            (struct endpoint){.address = address, .port = dial->destination.port}, &target);

        fd = outbound_socket(target.any.sa_family, SOCK_DGRAM);
        if (fd >= 0 && connect(fd, &target.any, len) < 0)
            fd_close(&fd);
    }
    if (fd < 0 || !record_try(address, dial) ||
        !(dial->datagrams =
              event_new(dial->broker->loop, fd, EV_READ | EV_PERSIST, on_datagram, dial))) {
        fail(dial, reason_of(REASON_CANNOT_SEND_UDP));
        return;
    }
    event_add(dial->datagrams, NULL);
    for (struct cursor early = cursor_over(buffer_span(&dial->early_datagrams)); early.rest.len;) {
        struct span datagram = cursor_prefixed(&early, 2);

        send(fd, datagram.data, datagram.len, 0);
    }
    fd_move(&fd);
    buffer_free(&dial->early_datagrams);

    struct message answer = answer_for(dial, OUTCOME_OK, NULL, reason_of(REASON_NONE));

    gate_send(dial->broker, &answer);
}

/* A private name's addresses are often replicas without a load balancer, as with a headless
 * Service. Clients rely on the resolver to vary their order, so each address gets its turn to be
 * first. */
static void rotate_replicas(struct upstream_dial *dial)
{
    struct stand_in *stand_in = stand_in_by_name(&dial->broker->stand_ins, dial->destination.name);
    struct address *addresses = dial->connector.addresses;
    size_t same_family[ADDRESSES_MAX];
    size_t same_family_count = 0;

    for (size_t i = 0; i < dial->connector.count; i++)
        if (address_is_ipv4(addresses[i]) == address_is_ipv4(addresses[0]))
            same_family[same_family_count++] = i;
    if (!stand_in || same_family_count < 2 ||
        (address_reach(addresses[0]) != REACH_PRIVATE &&
         !name_is_below(stand_in->name, CLUSTER_DOMAIN)))
        return;

    size_t chosen = same_family[stand_in->dial_count++ % same_family_count];
    struct address first = addresses[chosen];

    addresses[chosen] = addresses[0];
    addresses[0] = first;
    dial->has_kept = dial->has_kept && address_equal(dial->kept, first);
}

static void on_resolved(const struct resolution *resolution, void *context)
{
    struct upstream_dial *dial = context;
    struct connector *connector = &dial->connector;

    *connector = (struct connector){.loop = dial->broker->loop,
                                    .count = resolution->count,
                                    .port = dial->destination.port,
                                    .may_try = record_try,
                                    .done = on_connected,
                                    .context = dial};
    memcpy(connector->addresses, resolution->addresses, sizeof connector->addresses);

    struct decision screened =
        screen_addresses(dial->broker, &dial->destination, connector->addresses, &connector->count);

    dial->has_refused_address = connector->count < resolution->count;
    addresses_interleave(connector->addresses, connector->count);
    rotate_replicas(dial);
    if (!decision_passes(screened)) {
        dial->tried = resolution->addresses[0];
        deny(dial, screened);
    } else if (connector->count == 0) {
        fail(dial, reason_of(resolution->fault ? resolution->fault : REASON_NO_ADDRESS));
    } else if (dial->destination.udp) {
        open_flow(dial);
    } else if (has_idle_connection_to(dial, connector->addresses, connector->count)) {
        reuse_idle_connection(dial);
    } else if (upstream_uses_proxy(&dial->broker->upstream, &dial->destination)) {
        try_tunnel(dial);
    } else if (!connector_start(connector)) {
        fail(dial, reason_of(REASON_NO_MEMORY));
    }
}

/* A name must have been looked up, or a gate could use dials to get around `limits.names`. A long
 * connection may have outlived its name's stand-in, and is then counted here. */
static bool was_looked_up(struct broker *broker, const char *name)
{
    struct stand_in *stand_in = stand_in_by_name(&broker->stand_ins, name);

    if (stand_in) {
        stand_in->was_used = true;
        return true;
    }
    return stand_ins_are_full(&broker->stand_ins) &&
           decision_passes(
               lookups_count_name(broker, name, policy_decide_name(broker->policy, name)));
}

static struct decision decide(struct broker *broker, const struct destination *destination)
{
    struct decision decision = policy_decide_connection(broker->policy, destination);

    if (!decision_passes(decision))
        return decision;
    if (destination->name[0] && !was_looked_up(broker, destination->name))
        return (struct decision){.reason = reason_of(REASON_NEVER_LOOKED_UP)};
    if (destination->udp && upstream_uses_proxy(&broker->upstream, destination))
        return (struct decision){.reason = reason_of(REASON_PROXY_UDP)};
    return broker->is_cut_off ? (struct decision){.reason = reason_of(REASON_SANDBOX_KILLED)}
                              : decision;
}

struct result dial_handle(struct broker *broker, const struct message *message)
{
    if (broker->dials.count == DIALS_MAX || table_get(&broker->dials, key_of(&message->id)))
        return RESULT_FAILED;

    struct upstream_dial *dial = malloc(sizeof *dial);

    if (!dial || result_failed(table_put(&broker->dials, key_of(&message->id), dial))) {
        free(dial);
        return RESULT_FAILED;
    }
    *dial = (struct upstream_dial){.broker = broker,
                                   .id = message->id,
                                   .conn = message->dial.conn,
                                   .destination = message->dial.destination,
                                   .inspected = message->dial.inspected,
                                   .started_ms = clock_ms(),
                                   .has_kept = message->dial.has_kept,
                                   .kept = message->dial.kept,
                                   .lookup = {.resolved = on_resolved, .context = dial}};
    if (dial->conn > broker->last_conn)
        broker->last_conn = dial->conn;

    struct decision decision = decide(broker, &dial->destination);

    if (decision.protocol == PROTOCOL_HTTP && tunnel_can_carry(message->dial.request_line))
        buffer_add(&dial->request_line, message->dial.request_line);
    if (!decision_passes(decision))
        deny(dial, decision);
    else if (!proxy_resolves(broker, &dial->destination))
        names_resolve(broker->names, destination_host(&dial->destination).text, &dial->lookup);
    else if (has_idle_connection_to(dial, &(struct address){0}, 1))
        reuse_idle_connection(dial);
    else
        try_tunnel(dial);
    return RESULT_OK;
}

static void dial_cancel(void *value)
{
    struct upstream_dial *dial = value;

    if (!dial->datagrams)
        record_end(dial, reason_of(REASON_DIAL_CANCELLED));
    dial_free(dial);
}

struct result dial_handle_hang_up(struct broker *broker, const struct message *message)
{
    struct upstream_dial *dial = table_remove(&broker->dials, key_of(&message->id));

    if (dial)
        dial_cancel(dial);
    return RESULT_OK;
}

struct result dial_handle_datagram(struct broker *broker, const struct message *message)
{
    struct upstream_dial *dial = table_get(&broker->dials, key_of(&message->id));
    struct span datagram = message->datagram;

    if (!dial || broker->is_cut_off ||
        !decision_passes(policy_decide_connection(broker->policy, &dial->destination)))
        return RESULT_OK;
    if (dial->datagrams &&
        decision_passes(policy_screen(broker->policy, &dial->destination, dial->tried, NULL, 0)))
        send(event_get_fd(dial->datagrams), datagram.data, datagram.len, 0);
    else if (!dial->datagrams && dial->early_datagrams.len < EARLY_DATAGRAMS_SIZE_MAX)
        buffer_add_prefixed(&dial->early_datagrams, datagram, 2);
    return result_from(dial->destination.udp);
}

void dials_cancel_all(struct broker *broker)
{
    table_clear(&broker->dials, dial_cancel);
}

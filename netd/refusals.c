/* Gives each packet that the filter refused a record, with the policy's reason. */
#include "netd/broker.h"
#include "netd/kernel/nflog.h"

static void record_packet(const struct logged_packet *packet, void *context)
{
    struct broker *broker = context;
    const struct stand_in *stand_in =
        stand_in_by_address(&broker->stand_ins, packet->destination.address);
    struct destination destination = {.address = packet->destination.address,
                                      .port = packet->destination.port,
                                      .udp = packet->protocol == IPPROTO_UDP};
    struct decision decision = {.reason = reason_of(REASON_NOT_TCP_OR_UDP)};
    char number[sizeof "255"];

    if (stand_in) {
        span_to_string(span_of(stand_in->name), destination.name, sizeof destination.name);
        destination.address = (struct address){0};
    }
    if (destination.port)
        decision = policy_decide_connection(broker->policy, &destination);
    if (decision_passes(decision))
        decision = (struct decision){.reason = reason_of(REASON_FILTER_CLOSED)};
    if (packet->is_straggler)
        decision.reason = reason_of(REASON_STRAY_PACKET);
    if (packet->is_frame)
        decision = (struct decision){.reason = reason_of(REASON_PACKET_SOCKET)};

    struct audit_event event = event_about(EVENT_PACKET, &destination);

    event.proto = packet->is_loss || (packet->is_frame && !packet->protocol)
                      ? NULL
                      : logged_protocol(packet, number);
    event_set_decision(&event, decision);
    if (packet->is_loss)
        event.reason = reason_of(REASON_PACKETS_UNREPORTED);
    audit_add(broker->log, &event);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    nflog_read(fd, record_packet, context, NFLOG_ONE_TURN);
}

struct result refusals_watch(struct broker *broker, struct error *err)
{
    TRY(nflog_listen(NETD_FD_NFLOG, NFLOG_GROUP, err));

    struct event *readable =
        event_new(broker->loop, NETD_FD_NFLOG, EV_READ | EV_PERSIST, on_readable, broker);

    return readable && event_add(readable, NULL) == 0 ? RESULT_OK : error_no_memory(err);
}

void refusals_drain(struct broker *broker)
{
    nflog_read(NETD_FD_NFLOG, record_packet, broker, NFLOG_DRAIN);
}

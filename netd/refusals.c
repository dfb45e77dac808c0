/* Gives each packet that the filter refused a record, with the policy's reason. */
#include "netd/kernel/nflog.h"
#include "supervisor/supervisor.h"

static void record_packet(const struct logged_packet *packet, void *context)
{
    struct supervisor *supervisor = context;
    const struct stand_in *stand_in =
        stand_in_by_address(&supervisor->stand_ins, packet->destination.address);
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
        decision = policy_decide_connection(supervisor->spec->policy, &destination);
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
    audit_add(supervisor->log, &event);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    nflog_read(fd, record_packet, context, false);
}

struct result refusals_watch(struct supervisor *supervisor, struct error *err)
{
    int socket = supervisor->namespace[NAMESPACE_NFLOG];

    TRY(nflog_listen(socket, NFLOG_GROUP, err));
    supervisor->refusals =
        event_new(supervisor->loop, socket, EV_READ | EV_PERSIST, on_readable, supervisor);
    return supervisor->refusals && event_add(supervisor->refusals, NULL) == 0
               ? RESULT_OK
               : error_no_memory(err);
}

void refusals_drain(struct supervisor *supervisor)
{
    nflog_read(supervisor->namespace[NAMESPACE_NFLOG], record_packet, supervisor, true);
}

/* Gives each packet that the filter refused a record, with the policy's reason. */
#include "netd/kernel/nflog.h"
#include "supervisor/netd.h"

static void record_packet(const struct logged_packet *packet, void *context)
{
    struct netd *netd = context;
    const struct stand_in *stand_in =
        stand_in_by_address(&netd->stand_ins, packet->destination.address);
    struct destination destination = {.address = packet->destination.address,
                                      .port = packet->destination.port,
                                      .udp = packet->protocol == IPPROTO_UDP};
    struct decision decision = {.reason = "only TCP and UDP can be allowed"};
    char number[sizeof "255"];

    if (stand_in) {
        span_to_string(span_of(stand_in->name), destination.name, sizeof destination.name);
        destination.address = (struct address){0};
    }
    if (destination.port)
        decision = policy_decide_connection(netd->policy, &destination);
    if (decision_passes(decision))
        decision = (struct decision){.reason = "the packet filter was not open for it"};
    if (packet->is_straggler)
        decision.reason = "it belongs to no allowed connection";
    if (packet->is_frame)
        decision = (struct decision){.reason = "it was sent with a packet socket"};

    struct audit_event event = event_about(EVENT_PACKET, &destination);

    event.proto = packet->is_loss || (packet->is_frame && !packet->protocol)
                      ? NULL
                      : logged_protocol(packet, number);
    event_set_decision(&event, decision);
    if (packet->is_loss)
        event.reason = "more packets were refused than the kernel could report";
    audit_add(netd->log, &event);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    nflog_read(fd, record_packet, context, false);
}

struct result refusals_watch(struct netd *netd, struct error *err)
{
    int socket = netd->namespace[NAMESPACE_NFLOG];

    TRY(nflog_listen(socket, NFLOG_GROUP, err));
    netd->refusals = event_new(netd->loop, socket, EV_READ | EV_PERSIST, on_readable, netd);
    return netd->refusals && event_add(netd->refusals, NULL) == 0 ? RESULT_OK
                                                                  : error_no_memory(err);
}

void refusals_drain(struct netd *netd)
{
    nflog_read(netd->namespace[NAMESPACE_NFLOG], record_packet, netd, true);
}

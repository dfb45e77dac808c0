/* Gives each packet that the filter refused a record, with the policy's reason. */
#include <stdio.h>

#include "netd/kernel/nflog.h"
#include "netd/netd.h"

enum {
    DRAIN_TURNS_MAX = 64
};

static void record_packet(const struct refused_packet *packet, void *context)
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

    struct audit_event event = event_about(EVENT_PACKET, &destination);

    snprintf(number, sizeof number, "%u", packet->protocol);
    if (packet->protocol != IPPROTO_TCP && packet->protocol != IPPROTO_UDP)
        event.proto = packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_ICMPV6
                          ? "icmp"
                          : number;
    event_set_decision(&event, decision);
    if (packet->is_loss) {
        event.proto = NULL;
        event.reason = "more packets were refused than the kernel could report";
    }
    audit_add(netd->log, &event);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    nflog_read(fd, record_packet, context);
}

struct result refusals_watch(struct netd *netd, struct error *err)
{
    int socket = netd->namespace[NAMESPACE_NFLOG];

    TRY(nflog_listen(socket, err));
    netd->refusals = event_new(netd->loop, socket, EV_READ | EV_PERSIST, on_readable, netd);
    return netd->refusals && event_add(netd->refusals, NULL) == 0 ? RESULT_OK
                                                                  : error_no_memory(err);
}

void refusals_drain(struct netd *netd)
{
    for (int i = 0; i < DRAIN_TURNS_MAX; i++)
        if (!nflog_read(netd->namespace[NAMESPACE_NFLOG], record_packet, netd))
            return;
}

/* Records the flows that come into a sidecar's namespace. */
#include "netd/inbound.h"

#include "base/owning_event.h"
#include "netd/kernel/netlink.h"
#include "netd/kernel/nflog.h"

struct inbound {
    struct audit_log *log;
    struct event *reports;
    int table_owner; /* a netlink socket; the kernel removes the table when it is closed */
};

static void record_flow(const struct logged_packet *packet, void *log)
{
    char number[sizeof "255"];
    struct audit_event event = {.kind = EVENT_CONNECT,
                                .has_verdict = true,
                                .verdict = VERDICT_ALLOW,
                                .direction = "in",
                                .ip = packet->source,
                                .port = packet->destination.port};

    if (packet->is_loss)
        event.reason = reason_of(REASON_FLOWS_UNREPORTED);
    else
        event.proto = logged_protocol(packet, number);
    audit_add(log, &event);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    nflog_read(fd, record_flow, context, NFLOG_ONE_TURN);
}

struct result inbound_open(struct event_base *loop, struct audit_log *log,
                           const struct ruleset *ruleset, struct inbound **opened,
                           struct error *err)
{
    /* A socket of its own, so that a flood of refused packets crowds out none of these reports. */
    AUTO_CLOSE int reports = -1;
    AUTO_CLOSE int owner = -1;

    if (!netlink_open(&reports, NETLINK_NETFILTER) || !netlink_open(&owner, NETLINK_NETFILTER))
        return error_errno(err, "cannot open a netlink socket");
    TRY(nflog_listen(reports, NFLOG_GROUP_INBOUND, err));

    struct nft_batch batch = {.socket = owner, .table = TABLE_WHILE_LIVE};

    ruleset_add_part(ruleset, &batch, RULESET_INBOUND, 0);
    if (result_failed(nft_commit(&batch)))
        return error_errno(err, "cannot install the rules for inbound flows, which need nft_limit");

    AUTO_FREE struct inbound *inbound = malloc(sizeof *inbound);

    if (!inbound ||
        !(inbound->reports = event_new(loop, reports, EV_READ | EV_PERSIST, on_readable, log)))
        return error_no_memory(err);
    fd_move(&reports);
    inbound->log = log;
    inbound->table_owner = fd_move(&owner);
    *opened = MOVE(inbound);
    return event_add((*opened)->reports, NULL) == 0 ? RESULT_OK : error_no_memory(err);
}

void inbound_close(struct inbound *inbound)
{
    if (!inbound)
        return;
    fd_close(&inbound->table_owner);
    nflog_read(event_get_fd(inbound->reports), record_flow, inbound->log, NFLOG_DRAIN);
    close_event(&inbound->reports);
    free(inbound);
}

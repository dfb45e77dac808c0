/* Starts the gate, starts another when it dies, and tracks what the gate has confirmed. */
#include <signal.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/helper.h"
#include "supervisor/kernel/namespace.h"
#include "supervisor/network/client_private.h"

enum {
    SHORT_LIFE_MS = 1000,
    RESTART_PAUSE_MS = 200, /* after a gate with a short life */
    FAILED_STARTS_MAX = 30 * 1000 / RESTART_PAUSE_MS,
};

void gate_ack_cancel(struct gate_ack *ack)
{
    if (ack->id)
        LIST_REMOVE(ack, link);
    ack->id = 0;
}

uint32_t gate_ack_expect(struct gate_process *gate, struct gate_ack *ack)
{
    if (!ack)
        return 0;
    gate_ack_cancel(ack);
    LIST_INSERT_HEAD(&gate->acks, ack, link);
    return ack->id = ++gate->last_ack;
}

/* A gate works in order, and a new gate is told everything. So one confirmation covers all the
 * changes before it, even those that went to a gate that has died. */
void gate_acks_complete(struct gate_process *gate, uint32_t id)
{
    for (struct gate_ack *ack = LIST_FIRST(&gate->acks); ack;) {
        if (ack->id > id) {
            ack = LIST_NEXT(ack, link);
            continue;
        }
        gate_ack_cancel(ack);
        ack->done(ack->context);
        ack = LIST_FIRST(&gate->acks);
    }
}

static struct result make_budgets(struct gate_process *gate, struct error *err)
{
    AUTO_CLOSE int budgets = memfd_create("budgets", MFD_CLOEXEC);

    if (budgets < 0 || ftruncate(budgets, GATE_BUDGETS_SIZE) < 0)
        return error_errno(err, "cannot make room for the counts of the limits");
    gate->budgets = fd_move(&budgets);
    return RESULT_OK;
}

struct result gate_process_spawn(struct netd_client *netd, int *channel, struct error *err)
{
    struct gate_process *gate = &netd->gate;
    const int *namespace = netd->start.namespace;
    AUTO_CLOSE int logins = -1;
    int ends[2];

    if (gate->budgets < 0)
        TRY(make_budgets(gate, err));
    TRY(netd->setup.hooks->gate_starting(netd->setup.context, &logins, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make the channel to the gate");

    AUTO_CLOSE int netds_end = ends[0];
    AUTO_CLOSE int gates_end = ends[1];
    char *arguments[] = {netd->start.shares_namespace ? GATE_SHARES_NAMESPACE : NULL, NULL};
    const int fds[GATE_FD_COUNT] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [GATE_FD_CHANNEL] = gates_end,
        [GATE_FD_USER_NAMESPACE] = namespace[NAMESPACE_USER],
        [GATE_FD_NET_NAMESPACE] = namespace[NAMESPACE_NET],
        [GATE_FD_TCP] = namespace[NAMESPACE_TCP],
        [GATE_FD_DNS] = namespace[NAMESPACE_DNS],
        [GATE_FD_UDP] = namespace[NAMESPACE_UDP],
        [GATE_FD_UDP_REPLY_4] = namespace[NAMESPACE_UDP_REPLY_4],
        [GATE_FD_UDP_REPLY_6] = namespace[NAMESPACE_UDP_REPLY_6],
        [GATE_FD_ROOTS] = netd->network.roots,
        [GATE_FD_BUDGETS] = gate->budgets,
        [GATE_FD_LOGINS] = logins,
    };

    TRY(helper_spawn(
        &gate->child, HELPER_GATE,
        &(struct spawn){
            .argv = arguments, .fds = fds, .fd_count = COUNT_OF(fds), .new_session = true},
        err));
    gate->started_ms = clock_ms();
    *channel = fd_move(&netds_end);
    return RESULT_OK;
}

static void on_ready(void *gate)
{
    ((struct gate_process *)gate)->has_ever_worked = true;
}

void gate_process_attach(struct netd_client *netd, int channel)
{
    struct gate_process *gate = &netd->gate;
    struct buffer request = netd_message_begin(NETD_NEW_GATE);
    size_t authority = nv_begin(&request, "authority");

    authority_encode(netd->network.authority, &request);
    nv_end(&request, authority);
    nv_add_text(&request, "search_list", netd->start.search_list ? netd->start.search_list : "");
    gate->ready.done = on_ready;
    gate->ready.context = gate;
    nv_add_number(&request, "ack", gate_ack_expect(gate, &gate->ready));
    netd_send(netd, &request, channel);
    gate->is_attached = true;
}

static void restart_after(struct netd_client *netd, long pause_ms)
{
    struct error err;

    if (evtimer_add(netd->gate.restart, (&(struct timeval){.tv_usec = pause_ms * 1000})) == 0)
        return;
    error_no_memory(&err);
    netd->setup.hooks->failed(netd->setup.context, &err);
}

static void on_restart(evutil_socket_t fd, short what, void *context)
{
    struct netd_client *netd = context;
    struct gate_process *gate = &netd->gate;
    struct error err;
    int channel = -1;

    (void)fd, (void)what;
    if (!result_failed(gate_process_spawn(netd, &channel, &err))) {
        gate->failed_starts = 0;
        gate_process_attach(netd, channel);
        return;
    }
    /* A shortage of descriptors or processes may pass, and until then the sandbox is cut off. */
    if (gate->failed_starts++ == 0)
        notice("%s; trying on for a while", err.text);
    if (gate->failed_starts == FAILED_STARTS_MAX)
        netd->setup.hooks->failed(netd->setup.context, &err);
    else
        restart_after(netd, RESTART_PAUSE_MS);
}

void gate_process_end(struct gate_process *gate)
{
    child_kill(&gate->child);
    gate->is_attached = false;
    if (gate->restart)
        event_free(MOVE(gate->restart));
}

void gate_process_lost(struct netd_client *netd, const char *why)
{
    struct gate_process *gate = &netd->gate;
    struct error err;

    if (!gate->is_attached)
        return;

    int status = child_kill(&gate->child);

    if (status > EXIT_SIGNAL_BASE && status != EXIT_SIGNAL_BASE + SIGKILL)
        why = strsignal(status - EXIT_SIGNAL_BASE);
    gate_process_end(gate);
    netd->setup.hooks->gate_lost(netd->setup.context);
    if (gate->must_not_restart) {
        gate_acks_complete(gate, gate->last_ack);
        return;
    }
    gate->restart = gate->has_ever_worked ? evtimer_new(netd->setup.loop, on_restart, netd) : NULL;
    if (!gate->restart) {
        error_set(&err, "the gate did not start: %s", why);
        netd->setup.hooks->failed(netd->setup.context, &err);
        return;
    }
    notice("restarting the gate, whose open connections are lost: %s", why);
    netd_record(netd, &(struct audit_event){.kind = EVENT_FINDING,
                                            .finding = FINDING_GATE_RESTART,
                                            .severity = SEVERITY_MEDIUM,
                                            .reason = reason_with(REASON_GATE_DIED, why)});
    restart_after(netd, clock_ms() - gate->started_ms < SHORT_LIFE_MS ? RESTART_PAUSE_MS : 0);
}

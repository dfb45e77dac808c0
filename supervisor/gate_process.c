/* Starts the gate, tells it all that it needs, and starts another when it dies. */
#include <resolv.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "supervisor/netd.h"
#include "supervisor/secrets/minter.h"

enum {
    RESTART_PAUSE_MS = 200, /* after a gate that lived for less than a second */
    FAILED_STARTS_MAX = 30 * 1000 / RESTART_PAUSE_MS,
    /* Connection numbers that a dead gate used and never told us of are skipped. */
    CONN_GAP = 100000,
};

void gate_send(struct netd *netd, const struct message *message)
{
    if (netd->gate.channel)
        channel_send(netd->gate.channel, message);
}

void order_cancel(struct order *order)
{
    if (order->id)
        LIST_REMOVE(order, link);
    order->id = 0;
}

void gate_order(struct netd *netd, struct message message, struct order *order)
{
    order_cancel(order);
    message.id = order->id = ++netd->gate.last_order;
    LIST_INSERT_HEAD(&netd->gate.orders, order, link);
    gate_send(netd, &message);
}

/* A gate obeys in order, so its word on one order covers all before it, even a dead gate's. */
void gate_order_done(struct netd *netd, uint32_t id)
{
    for (struct order *order = LIST_FIRST(&netd->gate.orders); order;) {
        if (order->id > id) {
            order = LIST_NEXT(order, link);
            continue;
        }
        order_cancel(order);
        order->done(order->context);
        order = LIST_FIRST(&netd->gate.orders);
    }
}

void gate_order_policy(struct netd *netd, struct order *order)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};

    policy_encode(netd->policy, &encoded);
    gate_order(netd, (struct message){MESSAGE_POLICY, .policy = buffer_span(&encoded)}, order);
}

static void on_ready(void *context)
{
    ((struct netd *)context)->gate.has_ever_worked = true;
}

/* A sidecar's resolv.conf is its workload's too. Any other sandbox gets ours, which has no list. */
static void add_search_list(const struct netd *netd, struct buffer *out)
{
    struct __res_state resolver = {0};

    if (!netd->ruleset.redirects || res_ninit(&resolver) < 0)
        return;
    for (char **domain = resolver.dnsrch; *domain; domain++)
        buffer_printf(out, "%s ", *domain);
    res_nclose(&resolver);
}

static void brief(struct netd *netd, struct span authority)
{
    CLEANUP(buffer_free) struct buffer search_list = {0};
    struct message message = {
        MESSAGE_SETUP, .setup = {.first_conn = netd->gate.last_conn + 1, .authority = authority}};

    add_search_list(netd, &search_list);
    message.setup.search_list = buffer_text(&search_list);
    memcpy(message.setup.stand_ins, netd->stand_ins.ranges, sizeof message.setup.stand_ins);
    gate_send(netd, &message);
    for (const struct lease *lease = netd->leases.first; lease; lease = lease->next)
        for (size_t age = LEASE_VALUES_MAX; age--;)
            if (lease_message(lease, age, &message))
                gate_send(netd, &message);
    for (size_t i = 0; i < netd->stand_ins.count; i++)
        gate_send(netd,
                  &(struct message){MESSAGE_STAND_IN,
                                    .stand_in = {netd->stand_ins.in_order[i]->name, (uint32_t)i}});
    netd->gate.ready.done = on_ready;
    netd->gate.ready.context = netd;
    gate_order_policy(netd, &netd->gate.ready);
}

/* Returns the signal that it had died of by itself, or 0. */
static int reap(struct gate_process *gate)
{
    int status = 0;

    if (gate->pid > 0) {
        kill(gate->pid, SIGKILL);
        status = spawn_wait(gate->pid);
    }
    gate->pid = 0;
    return status > EXIT_SIGNAL_BASE && status != EXIT_SIGNAL_BASE + SIGKILL
               ? status - EXIT_SIGNAL_BASE
               : 0;
}

void gate_kill(struct netd *netd)
{
    struct gate_process *gate = &netd->gate;

    reap(gate);
    if (gate->restart)
        event_free(MOVE(gate->restart));
    channel_free(MOVE(gate->channel));
    minters_forget_waiters(netd);
    lookups_cancel_all(netd);
    dials_cancel_all(netd);
}

static void on_restart(evutil_socket_t fd, short what, void *context)
{
    struct netd *netd = context;
    struct gate_process *gate = &netd->gate;
    struct error err;

    (void)fd, (void)what;
    if (!result_failed(gate_start(netd, &err))) {
        gate->failed_starts = 0;
        return;
    }
    /* A shortage of descriptors or processes may pass, and till then the sandbox is cut off. */
    channel_free(MOVE(gate->channel));
    if (gate->failed_starts++ == 0)
        notice("%s; trying on for a while", err.text);
    if (gate->failed_starts == FAILED_STARTS_MAX ||
        evtimer_add(gate->restart, (&(struct timeval){.tv_usec = RESTART_PAUSE_MS * 1000})) < 0)
        netd_abort(netd, &err);
}

static void on_ended(const char *why, void *context)
{
    struct netd *netd = context;
    struct gate_process *gate = &netd->gate;
    int fatal_signal = reap(gate);
    struct error err;

    why = fatal_signal ? strsignal(fatal_signal) : why;
    gate_kill(netd);
    if (netd->ending || netd->aborted) {
        gate_order_done(netd, gate->last_order);
        return;
    }
    gate->restart = gate->has_ever_worked ? evtimer_new(netd->loop, on_restart, netd) : NULL;
    if (!gate->restart) {
        error_set(&err, "the gate did not start: %s", why);
        netd_abort(netd, &err);
        return;
    }
    notice("restarting the gate, whose open connections are lost: %s", why);
    audit_add(netd->log, &(struct audit_event){.kind = EVENT_FINDING,
                                               .finding = "gate_restart",
                                               .severity = "medium",
                                               .reason = why});
    gate->last_conn += CONN_GAP;
    evtimer_add(gate->restart, (&(struct timeval){.tv_usec = clock_ms() - gate->started_ms < 1000
                                                                 ? RESTART_PAUSE_MS * 1000
                                                                 : 0}));
}

static struct result on_message(const struct message *message, int socket, void *context)
{
    struct netd *netd = context;

    fd_close(&socket);
    netd->gate.is_in_batch = true;
    return request_handle(netd, message);
}

static void on_batch_done(void *context)
{
    struct netd *netd = context;
    struct error err;

    netd->gate.is_in_batch = false;
    if (!result_failed(audit_flush(netd->log, &err)))
        return;
    /* It must not act on the answers that were waiting for this write. */
    if (netd->gate.pid > 0)
        kill(netd->gate.pid, SIGKILL);
    netd_abort(netd, &err);
}

void gate_send_once_logged(struct netd *netd, const struct message *message)
{
    if (netd->gate.is_in_batch ? !netd->aborted : netd_flush(netd))
        gate_send(netd, message);
}

static struct result make_budgets(struct netd *netd, struct error *err)
{
    struct gate_process *gate = &netd->gate;

    gate->budgets = memfd_create("budgets", MFD_CLOEXEC);
    if (gate->budgets < 0 || ftruncate(gate->budgets, GATE_BUDGETS_SIZE) < 0)
        return error_errno(err, "cannot make room for the counts of the limits");
    return RESULT_OK;
}

struct result gate_start(struct netd *netd, struct error *err)
{
    static const struct channel_handlers handlers = {
        .message = on_message, .batch_done = on_batch_done, .ended = on_ended};
    struct gate_process *gate = &netd->gate;
    const int *namespace = netd->namespace;
    CLEANUP(buffer_free) struct buffer authority = {0};
    struct path program;
    int ends[2];

    authority_encode(netd->authority, &authority);
    if (authority.failed)
        return error_no_memory(err);
    TRY(path_beside_program("keyweir-gate", &program, err));
    if (gate->budgets < 0)
        TRY(make_budgets(netd, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make the channel to the gate");

    AUTO_CLOSE int gates_end = ends[1];
    const int fds[GATE_FD_COUNT] = {
        -1,
        -1,
        STDERR_FILENO,
        [GATE_FD_CHANNEL] = gates_end,
        [GATE_FD_USER_NAMESPACE] = namespace[NAMESPACE_USER],
        [GATE_FD_NET_NAMESPACE] = namespace[NAMESPACE_NET],
        [GATE_FD_TCP] = namespace[NAMESPACE_TCP],
        [GATE_FD_DNS] = namespace[NAMESPACE_DNS],
        [GATE_FD_UDP] = namespace[NAMESPACE_UDP],
        [GATE_FD_UDP_REPLY_4] = namespace[NAMESPACE_UDP_REPLY_4],
        [GATE_FD_UDP_REPLY_6] = namespace[NAMESPACE_UDP_REPLY_6],
        [GATE_FD_ROOTS] = netd->roots,
        [GATE_FD_BUDGETS] = gate->budgets,
    };

    gate->channel = channel_new(netd->loop, ends[0], CHANNEL_IN_NETD, &handlers, netd);
    if (!gate->channel)
        return error_no_memory(err);
    TRY(spawn_start(
        &(struct spawn){
            (char *[]){program.text, netd->ruleset.redirects ? GATE_SHARES_NAMESPACE : NULL, NULL},
            NULL, fds, COUNT_OF(fds), .new_session = true},
        &gate->pid, err));
    gate->started_ms = clock_ms();
    brief(netd, buffer_span(&authority));
    return RESULT_OK;
}

/* Starts the gate, tells it all that it needs, and starts another when it dies. */
#include <resolv.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "supervisor/supervisor.h"

enum {
    RESTART_PAUSE_MS = 200, /* after a gate that lived for less than a second */
    FAILED_STARTS_MAX = 30 * 1000 / RESTART_PAUSE_MS,
    /* Connection numbers that a dead gate used and never told us of are skipped. */
    CONN_GAP = 100000,
};

void gate_send(struct supervisor *supervisor, const struct message *message)
{
    if (supervisor->gate.channel)
        channel_send(supervisor->gate.channel, message);
}

void order_cancel(struct order *order)
{
    if (order->id)
        LIST_REMOVE(order, link);
    order->id = 0;
}

void gate_order(struct supervisor *supervisor, struct message message, struct order *order)
{
    order_cancel(order);
    message.id = order->id = ++supervisor->gate.last_order;
    LIST_INSERT_HEAD(&supervisor->gate.orders, order, link);
    gate_send(supervisor, &message);
}

/* A gate obeys in order, so its word on one order covers all before it, even a dead gate's. */
void gate_order_done(struct supervisor *supervisor, uint32_t id)
{
    for (struct order *order = LIST_FIRST(&supervisor->gate.orders); order;) {
        if (order->id > id) {
            order = LIST_NEXT(order, link);
            continue;
        }
        order_cancel(order);
        order->done(order->context);
        order = LIST_FIRST(&supervisor->gate.orders);
    }
}

void gate_order_policy(struct supervisor *supervisor, struct order *order)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};

    policy_encode(supervisor->spec->policy, &encoded);
    gate_order(supervisor, (struct message){MESSAGE_POLICY, .policy = buffer_span(&encoded)},
               order);
}

static void on_ready(void *context)
{
    ((struct supervisor *)context)->gate.has_ever_worked = true;
}

/* A sidecar's resolv.conf is its workload's too. Any other sandbox gets ours, which has no list. */
static void add_search_list(const struct supervisor *supervisor, struct buffer *out)
{
    struct __res_state resolver = {0};

    if (!supervisor->ruleset.redirects || res_ninit(&resolver) < 0)
        return;
    for (char **domain = resolver.dnsrch; *domain; domain++)
        buffer_printf(out, "%s ", *domain);
    res_nclose(&resolver);
}

static void brief(struct supervisor *supervisor, struct span authority)
{
    CLEANUP(buffer_free) struct buffer search_list = {0};
    struct message message = {MESSAGE_SETUP, .setup = {.first_conn = supervisor->gate.last_conn + 1,
                                                       .authority = authority}};

    add_search_list(supervisor, &search_list);
    message.setup.search_list = buffer_text(&search_list);
    memcpy(message.setup.stand_ins, supervisor->stand_ins.ranges, sizeof message.setup.stand_ins);
    gate_send(supervisor, &message);
    for (const struct lease *lease = supervisor_leases(supervisor)->first; lease;
         lease = lease->next)
        for (size_t age = LEASE_VALUES_MAX; age--;)
            if (lease_message(lease, age, &message))
                gate_send(supervisor, &message);
    for (size_t i = 0; i < supervisor->stand_ins.count; i++)
        gate_send(
            supervisor,
            &(struct message){MESSAGE_STAND_IN,
                              .stand_in = {supervisor->stand_ins.in_order[i]->name, (uint32_t)i}});
    supervisor->gate.ready.done = on_ready;
    supervisor->gate.ready.context = supervisor;
    gate_order_policy(supervisor, &supervisor->gate.ready);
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

void gate_kill(struct supervisor *supervisor)
{
    struct gate_process *gate = &supervisor->gate;

    reap(gate);
    if (gate->restart)
        event_free(MOVE(gate->restart));
    channel_free(MOVE(gate->channel));
    secret_store_cancel_refreshes(supervisor->secrets);
    lookups_cancel_all(supervisor);
    dials_cancel_all(supervisor);
}

static void on_restart(evutil_socket_t fd, short what, void *context)
{
    struct supervisor *supervisor = context;
    struct gate_process *gate = &supervisor->gate;
    struct error err;

    (void)fd, (void)what;
    if (!result_failed(gate_start(supervisor, &err))) {
        gate->failed_starts = 0;
        return;
    }
    /* A shortage of descriptors or processes may pass, and till then the sandbox is cut off. */
    channel_free(MOVE(gate->channel));
    if (gate->failed_starts++ == 0)
        notice("%s; trying on for a while", err.text);
    if (gate->failed_starts == FAILED_STARTS_MAX ||
        evtimer_add(gate->restart, (&(struct timeval){.tv_usec = RESTART_PAUSE_MS * 1000})) < 0)
        supervisor_abort(supervisor, &err);
}

static void on_ended(const char *why, void *context)
{
    struct supervisor *supervisor = context;
    struct gate_process *gate = &supervisor->gate;
    int fatal_signal = reap(gate);
    struct error err;

    why = fatal_signal ? strsignal(fatal_signal) : why;
    gate_kill(supervisor);
    if (run_state_is_over(supervisor->state) || run_state_is_aborted(supervisor->state)) {
        gate_order_done(supervisor, gate->last_order);
        return;
    }
    gate->restart =
        gate->has_ever_worked ? evtimer_new(supervisor->loop, on_restart, supervisor) : NULL;
    if (!gate->restart) {
        error_set(&err, "the gate did not start: %s", why);
        supervisor_abort(supervisor, &err);
        return;
    }
    notice("restarting the gate, whose open connections are lost: %s", why);
    audit_add(supervisor->log, &(struct audit_event){.kind = EVENT_FINDING,
                                                     .finding = FINDING_GATE_RESTART,
                                                     .severity = SEVERITY_MEDIUM,
                                                     .reason = reason_with(REASON_GATE_DIED, why)});
    gate->last_conn += CONN_GAP;
    evtimer_add(gate->restart, (&(struct timeval){.tv_usec = clock_ms() - gate->started_ms < 1000
                                                                 ? RESTART_PAUSE_MS * 1000
                                                                 : 0}));
}

static struct result on_message(const struct message *message, int socket, void *context)
{
    struct supervisor *supervisor = context;

    fd_close(&socket);
    supervisor->gate.is_in_batch = true;
    return request_handle(supervisor, message);
}

static void on_batch_done(void *context)
{
    struct supervisor *supervisor = context;
    struct error err;

    supervisor->gate.is_in_batch = false;
    if (!result_failed(audit_flush(supervisor->log, &err)))
        return;
    /* It must not act on the answers that were waiting for this write. */
    if (supervisor->gate.pid > 0)
        kill(supervisor->gate.pid, SIGKILL);
    supervisor_abort(supervisor, &err);
}

void gate_send_once_logged(struct supervisor *supervisor, const struct message *message)
{
    if (supervisor->gate.is_in_batch ? !run_state_is_aborted(supervisor_state(supervisor))
                                     : supervisor_flush(supervisor))
        gate_send(supervisor, message);
}

static struct result make_budgets(struct supervisor *supervisor, struct error *err)
{
    struct gate_process *gate = &supervisor->gate;

    gate->budgets = memfd_create("budgets", MFD_CLOEXEC);
    if (gate->budgets < 0 || ftruncate(gate->budgets, GATE_BUDGETS_SIZE) < 0)
        return error_errno(err, "cannot make room for the counts of the limits");
    return RESULT_OK;
}

struct result gate_start(struct supervisor *supervisor, struct error *err)
{
    static const struct channel_handlers handlers = {
        .message = on_message, .batch_done = on_batch_done, .ended = on_ended};
    struct gate_process *gate = &supervisor->gate;
    const int *namespace = supervisor->namespace;
    CLEANUP(buffer_free) struct buffer authority = {0};
    struct path program;
    int ends[2];

    authority_encode(supervisor->authority, &authority);
    if (authority.failed)
        return error_no_memory(err);
    TRY(path_beside_program("keyweir-gate", &program, err));
    if (gate->budgets < 0)
        TRY(make_budgets(supervisor, err));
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
        [GATE_FD_ROOTS] = supervisor->roots,
        [GATE_FD_BUDGETS] = gate->budgets,
    };

    gate->channel = channel_new(supervisor->loop, ends[0], CHANNEL_IN_NETD, &handlers, supervisor);
    if (!gate->channel)
        return error_no_memory(err);
    TRY(spawn_start(
        &(struct spawn){(char *[]){program.text,
                                   supervisor->ruleset.redirects ? GATE_SHARES_NAMESPACE : NULL,
                                   NULL},
                        NULL, fds, COUNT_OF(fds), .new_session = true},
        &gate->pid, err));
    gate->started_ms = clock_ms();
    brief(supervisor, buffer_span(&authority));
    return RESULT_OK;
}

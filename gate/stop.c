/* Stops the gate. It first waits for uploads, so that what a program wrote before it exited still
 * reaches the origin. */
#include "base/clock.h"
#include "gate/gate.h"

enum {
    POLL_US = 5000,
    HURRIED_WAIT_MS = 1000,
    STALL_MAX_MS = 10 * 1000,
};

static uint64_t bytes_taken(const struct proxy *proxy)
{
    const struct connection *connection;
    uint64_t total = 0;

    LIST_FOREACH (connection, &proxy->connections, link)
        total += connection->wire.bytes_in;
    return total;
}

/* Once a second, so that the supervisor goes on waiting. */
static void report_draining(struct gate *gate, uint64_t now)
{
    if ((now - gate->stop.began_ms) / 1000 > gate->stop.drained_s) {
        gate->stop.drained_s++;
        channel_send(gate->proxy.uplink.channel, &(struct message){.type = MESSAGE_DRAINING});
    }
}

static bool should_wait(struct gate *gate)
{
    struct gate_stop *stop = &gate->stop;
    uint64_t taken = bytes_taken(&gate->proxy);
    /* The gate's queues can be empty for a moment while the sandbox's kernel still has more to
     * send. */
    bool has_moved = taken != stop->bytes_taken;
    uint64_t now = clock_ms();

    /* Its reply has the only copy of the login's next tokens. */
    if (gate->proxy.refreshes_under_way && now - stop->began_ms < GATE_DRAIN_MAX_S * 1000ULL) {
        report_draining(gate, now);
        return true;
    }
    if (stop->is_interrupted)
        return false;
    stop->bytes_taken = taken;
    if (has_moved)
        stop->moved_ms = now;
    else if (!connections_delivering(&gate->proxy))
        return false;
    if (!stop->waits_for_uploads)
        return now - stop->began_ms < HURRIED_WAIT_MS;
    report_draining(gate, now);
    return now - stop->moved_ms < STALL_MAX_MS && now - stop->began_ms < GATE_DRAIN_MAX_S * 1000ULL;
}

static void report_loss(struct connection *connection)
{
    struct audit_event event = connection_event(connection, EVENT_FINDING);

    event.finding = FINDING_UPLOAD_CUT;
    event.severity = SEVERITY_MEDIUM;
    event.reason = reason_of(REASON_UPLOAD_CUT);
    uplink_record(&connection->proxy->uplink, &event);
}

static void stop_when_delivered(evutil_socket_t fd, short what, void *context)
{
    struct gate *gate = context;

    (void)fd, (void)what;
    if (should_wait(gate) && event_base_once(gate->proxy.loop, -1, EV_TIMEOUT, stop_when_delivered,
                                             gate, &(struct timeval){.tv_usec = POLL_US}) == 0)
        return;

    struct connection *unfinished = connections_delivering(&gate->proxy);

    if (unfinished && gate->stop.waits_for_uploads)
        report_loss(unfinished);
    gate_stop_listening(gate);
    connections_end_all(&gate->proxy, reason_of(REASON_SANDBOX_ENDED));
    pool_close_parked(&gate->origin_pool);
    gate->stopped = true;
    channel_send(gate->proxy.uplink.channel,
                 &(struct message){.type = MESSAGE_DONE, .id = gate->stop.id});
}

struct result gate_stop(struct gate *gate, uint32_t id, bool waits_for_uploads)
{
    if (gate->stop.id) {
        gate->stop.is_interrupted = true;
        return RESULT_OK;
    }
    gate->stop = (struct gate_stop){.id = id,
                                    .waits_for_uploads = waits_for_uploads,
                                    .began_ms = clock_ms(),
                                    .moved_ms = clock_ms(),
                                    .bytes_taken = bytes_taken(&gate->proxy)};
    /* Wait for one turn of the loop, which may still have the sandbox's last packets to deliver. */
    return result_from(event_base_once(gate->proxy.loop, -1, EV_TIMEOUT, stop_when_delivered, gate,
                                       &(struct timeval){.tv_usec = 1}) == 0);
}

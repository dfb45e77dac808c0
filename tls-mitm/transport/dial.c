/* Sends dial requests to netd, and opens a wire on the socket that comes back. */
#include "tls-mitm/transport/dial.h"

static void on_answer(const struct message *answer, int socket, void *context)
{
    struct dial *dial = context;
    struct connection *connection = dial->connection;

    uplink_forget(&connection->proxy->uplink, &dial->waiter);
    dial->answered = true;
    dial->outcome = answer->dialed.outcome;
    dial->rule =
        *answer->dialed.rule ? arena_string(&dial->texts, span_of(answer->dialed.rule)) : NULL;
    dial->reason = reason_copy(answer->dialed.reason, &dial->texts);
    if (dial->outcome == OUTCOME_OK) {
        connection->ip = dial->ip = answer->dialed.ip;
        connection->established = true;
        dial->is_for_request = answer->dialed.is_for_request;
        dial->uses_pooled = dial->offers_pooled && socket < 0;
        if (!dial->uses_pooled &&
            result_failed(wire_open(dial->wire, connection->proxy->loop, fd_move(&socket),
                                    connection_advance, connection)))
            dial->outcome = OUTCOME_FAILED;
    }
    fd_close(&socket);
    connection_advance(connection);
}

struct message dial_request(const struct connection *connection)
{
    return (struct message){
        .type = MESSAGE_DIAL,
        .dial = {.conn = connection->number,
                 .destination = connection->destination,
                 .inspected = connection->inspected},
    };
}

static void ask(struct dial *dial, struct connection *connection, struct wire *wire,
                struct message request)
{
    *dial = (struct dial){.connection = connection,
                          .waiter = {.answered = on_answer, .context = dial},
                          .wire = wire,
                          .offers_pooled = request.dial.has_kept,
                          .outcome = OUTCOME_FAILED};
    dial->answered = result_failed(uplink_ask(&connection->proxy->uplink, request, &dial->waiter));
}

void dial_start(struct dial *dial, struct connection *connection, struct wire *wire,
                const struct address *pooled)
{
    struct message request = dial_request(connection);

    request.dial.has_kept = pooled;
    request.dial.kept = pooled ? *pooled : (struct address){0};
    ask(dial, connection, wire, request);
}

void dial_start_for_request(struct dial *dial, struct connection *connection, struct wire *wire,
                            struct span method, struct span target)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    struct message request = dial_request(connection);

    buffer_printf(&line, "%.*s %.*s", SPAN_FORMAT(method), SPAN_FORMAT(target));
    if (!line.failed && line.len <= DIAL_REQUEST_LINE_MAX)
        request.dial.request_line = buffer_span(&line);
    ask(dial, connection, wire, request);
}

struct reason dial_reason(const struct dial *dial)
{
    return dial->reason.code ? dial->reason : reason_of(REASON_GATE_NO_MEMORY);
}

void dial_hang_up(struct uplink *uplink, struct waiter *waiter)
{
    if (waiter->id)
        channel_send(uplink->channel, &(struct message){.type = MESSAGE_HANG_UP, .id = waiter->id});
    uplink_forget(uplink, waiter);
}

void dial_release(struct dial *dial)
{
    if (dial->connection)
        dial_hang_up(&dial->connection->proxy->uplink, &dial->waiter);
    arena_free(&dial->texts);
    *dial = (struct dial){0};
}

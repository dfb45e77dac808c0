/* Admits the sandbox's connections, times them out, decides them again after a reload, and records
 * how they end. */
#include "tls-mitm/transport/connection.h"

#include "base/arena.h"
#include "base/clock.h"

enum connection_end {
    END_CLOSED,
    END_CLOSED_UNUSED,
    END_ABORTED,
    END_DENIED,
};

struct host_text connection_host(const struct connection *connection)
{
    struct host_text host = destination_host(&connection->destination);

    if (connection->claimed_name)
        span_to_string(span_of(connection->claimed_name), host.text, sizeof host.text);
    return host;
}

const struct binding *const *connection_bindings(struct connection *connection)
{
    const struct binding *found[BINDINGS_MAX];
    size_t count = 0;

    if (connection->bindings)
        return connection->bindings;
    for (const struct binding *binding = policy_bindings(connection->proxy->policy);
         binding && count < BINDINGS_MAX; binding = binding->next)
        if (binding_covers_host(binding, &connection->destination))
            found[count++] = binding;
    connection->bindings = calloc(count + 1, sizeof *found);
    if (connection->bindings)
        memcpy(connection->bindings, found, count * sizeof *found);
    return connection->bindings;
}

struct spender connection_spender(const struct connection *connection)
{
    return (struct spender){.destination = &connection->destination, .conn = connection->number};
}

struct audit_event connection_event(const struct connection *connection, enum event_kind kind)
{
    struct audit_event event = event_about(kind, &connection->destination);

    event.conn = connection->number;
    event.inspected = connection->inspected;
    if (!address_is_unset(connection->ip))
        event.ip = connection->ip;
    return event;
}

void connection_advise(struct connection *connection, struct reason reason)
{
    if (connection->has_advised)
        return;
    connection->has_advised = true;
    channel_send(connection->proxy->uplink.channel,
                 &(struct message){
                     .type = MESSAGE_TLS_ADVICE,
                     .tls_advice = {.destination = connection->destination, .reason = reason}});
}

/* A connection that was never established has only a `connect` record. netd writes that record if
 * it was asked to dial, and the gate writes it if the gate denied the connection first. */
static void record_end(const struct connection *connection, enum connection_end how,
                       const char *rule, struct reason reason)
{
    bool is_close = connection->established || how == END_CLOSED_UNUSED;
    struct audit_event event = connection_event(connection, is_close ? EVENT_CLOSE : EVENT_CONNECT);

    if (!is_close && how != END_DENIED)
        return;
    event.has_verdict = how == END_DENIED;
    event.rule = rule;
    event.reason = reason;
    event.sent = is_close ? connection->wire.bytes_in : 0;
    event.received = connection->wire.bytes_out;
    event.ms = clock_ms() - connection->started_ms;
    uplink_record(&connection->proxy->uplink, &event);
}

static void end(struct connection *connection, enum connection_end how, const char *rule,
                struct reason reason)
{
    CLEANUP(arena_free) struct arena texts = {0};

    /* The rule and the details are copied, because they may point into the role's state, which is
     * freed next. */
    rule = rule ? arena_string(&texts, span_of(rule)) : NULL;
    reason = reason_copy(reason, &texts);
    if (connection->role)
        connection->role->release(connection, reason);
    record_end(connection, how, rule, reason);
    budget_adjust_connections(&connection->budget, -(int)connection->slots);
    wire_close(&connection->wire,
               how == END_ABORTED || how == END_DENIED ? WIRE_RESET : WIRE_ORDERLY);
    LIST_REMOVE(connection, link);
    free(connection->claimed_name);
    free(connection->bindings);
    free(connection);
}

void connection_close(struct connection *connection, struct reason reason)
{
    end(connection, END_CLOSED, NULL, reason);
}

void connection_close_unused(struct connection *connection)
{
    end(connection, END_CLOSED_UNUSED, NULL, reason_of(REASON_CLOSED_UNUSED));
}

void connection_abort(struct connection *connection, struct reason reason)
{
    end(connection, END_ABORTED, NULL, reason);
}

void connection_deny(struct connection *connection, const char *rule, struct reason reason)
{
    end(connection, END_DENIED, rule, reason);
}

struct connection *connection_admit(struct proxy *proxy, const struct destination *destination)
{
    struct connection *connection = malloc(sizeof *connection);

    if (!connection)
        return NULL;
    *connection = (struct connection){
        .proxy = proxy,
        .number = proxy->next_number++,
        .destination = *destination,
        .decision = policy_decide_connection(proxy->policy, destination),
        .started_ms = clock_ms(),
    };
    LIST_INSERT_HEAD(&proxy->connections, connection, link);
    connection_set_timeout(connection, HANDSHAKE_TIMEOUT_MS);

    struct limit_refusal refusal = {.reason = connection->decision.reason.code,
                                    .rule = rule_text(connection->decision.rule)};

    if (decision_passes(connection->decision))
        refusal = result_failed(budget_for(&proxy->budgets, proxy->policy,
                                           connection->decision.rule, &connection->budget))
                      ? (struct limit_refusal){.reason = REASON_TOO_MANY_LIMITS}
                      : budget_take_connection(&connection->budget, connection_spender(connection));
    if (refusal.reason) {
        connection_deny(connection, refusal.rule, reason_of(refusal.reason));
        return NULL;
    }
    connection->slots = 1;
    return connection;
}

void connection_set_role(struct connection *connection, const struct connection_role *role,
                         void *state)
{
    if (connection->role)
        connection->role->release(connection, reason_of(REASON_NONE));
    connection->role = role;
    connection->state = state;
}

void connection_advance(void *connection)
{
    ((struct connection *)connection)->role->advance(connection);
}

void connection_set_timeout(struct connection *connection, uint64_t ms)
{
    connection->deadline_ms = connection->proxy->now_ms + ms;
}

void connections_tick(struct proxy *proxy)
{
    proxy->now_ms = clock_ms();
    for (struct connection *connection = LIST_FIRST(&proxy->connections), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        if (proxy->now_ms > connection->deadline_ms)
            end(connection, connection->established ? END_ABORTED : END_DENIED, NULL,
                reason_of(REASON_IDLE));
        else if (connection->role->tick)
            connection->role->tick(connection);
    }
}

void connections_resume(struct proxy *proxy)
{
    for (struct connection *connection = LIST_FIRST(&proxy->connections), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        connection_advance(connection);
    }
}

static struct decision decide_again(const struct connection *connection)
{
    const struct policy *policy = connection->proxy->policy;
    const struct destination *destination = &connection->destination;
    struct decision decision = policy_decide_connection(policy, destination);
    struct decision other = decision;

    if (decision_passes(other) && !address_is_unset(connection->ip))
        other = policy_screen(policy, destination, connection->ip, NULL, 0);
    if (decision_passes(other) && connection->claimed_name)
        other = policy_decide_claimed_name(policy, connection->claimed_name, destination->port);
    if (!decision_passes(other))
        return other;
    if ((decision.protocol != connection->decision.protocol && decision.protocol != PROTOCOL_TCP) ||
        (decision.inspect && !connection->inspected && !connection->role->awaits_hello))
        return (struct decision){.rule = decision.rule,
                                 .reason = reason_of(REASON_RELOAD_CHECKS_CONNECTION)};
    /* An open connection cannot change its protocol. */
    decision.protocol = connection->decision.protocol;
    return decision;
}

static void review(struct connection *connection)
{
    struct proxy *proxy = connection->proxy;
    struct decision decision = decide_again(connection);
    struct budget budget;

    free(MOVE(connection->bindings));
    if (!decision_passes(decision)) {
        connection_deny(connection, rule_text(decision.rule), decision.reason);
        return;
    }
    if (result_failed(budget_for(&proxy->budgets, proxy->policy, decision.rule, &budget))) {
        connection_deny(connection, NULL, reason_of(REASON_TOO_MANY_LIMITS));
        return;
    }
    budget_adjust_connections(&connection->budget, -(int)connection->slots);
    budget_adjust_connections(&budget, (int)connection->slots);
    connection->budget = budget;
    connection->decision = decision;
    if (connection->role->review)
        connection->role->review(connection);
}

void connections_review(struct proxy *proxy)
{
    for (struct connection *connection = LIST_FIRST(&proxy->connections), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        review(connection);
    }
}

void connections_end_all(struct proxy *proxy, struct reason reason)
{
    for (struct connection *connection = LIST_FIRST(&proxy->connections), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        if (connection->wire.ended)
            connection_close(connection, reason_of(REASON_NONE));
        else
            connection_abort(connection, reason);
    }
}

struct connection *connections_delivering(const struct proxy *proxy)
{
    struct connection *connection;

    LIST_FOREACH (connection, &proxy->connections, link)
        if (connection->role->is_delivering && connection->role->is_delivering(connection))
            return connection;
    return NULL;
}

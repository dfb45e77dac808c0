/* The filter for upgrades to a protocol that the gate cannot read, such as kubectl's SPDY. Such a
 * tunnel is allowed only if no rule or secret would need its contents checked. */
#include "policy/tunnel.h"
#include "base/texts.h"
#include "tls-mitm/http/filter.h"

enum {
    SHOWN_PROTOCOL_MAX = 40
};

static void refuse(struct stream *stream, const char *rule, enum reason_code reason)
{
    const char *protocol =
        arena_string(&stream->arena, span_first(stream->tunnel, SHOWN_PROTOCOL_MAX));

    stream_deny(stream, 403, rule, reason_with(reason, protocol));
}

static void decide(struct stream *stream, void *state)
{
    struct connection *connection = stream->connection;

    (void)state;
    if (stream->tunnel.len == 0)
        return;

    const struct binding *const *bindings = connection_bindings(connection);
    struct decision decision =
        policy_decide_tunnel(connection->proxy->policy, &connection->destination);

    if (!bindings)
        stream_fail(stream, reason_of(REASON_GATE_NO_MEMORY));
    else if (bindings[0])
        refuse(stream, arena_printf(&stream->arena, "secret %s", bindings[0]->name),
               REASON_UPGRADE_HIDES_SECRET);
    else if (!decision_passes(decision))
        refuse(stream, rule_text(decision.rule), decision.reason.code);
}

static enum filter_step check_request(struct stream *stream, struct head *head, void *state)
{
    decide(stream, state);
    /* To the filters after this one, the tunnel's bytes are the request's body. */
    if (stream->tunnel.len)
        head->bodiless = false;
    return STEP_DONE;
}

const struct filter filter_tunnel = {.request = {.head = check_request}, .review = decide};

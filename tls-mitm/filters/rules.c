/* The filter that enforces the rules about methods, paths and the size of a request's body. */
#include "tls-mitm/http/filter.h"

/* Returns the size that is known so far. An upgrade counts as a body, because anything may follow
 * it. */
static uint64_t body_size(const struct stream *stream)
{
    const struct flow *request = &stream->request;

    if (request->head.length > 0)
        return (uint64_t)request->head.length;
    if (request->bytes_received)
        return request->bytes_received;
    return stream_wants_upgrade(stream) || request->trailers.count;
}

static void apply_request_rules(struct stream *stream, void *state)
{
    const struct connection *connection = stream->connection;
    const struct policy *policy = connection->proxy->policy;
    const struct fields *fields = &stream->request.head.fields;
    struct decision decision = policy_decide_upload(
        policy, &connection->destination, stream->method, stream->target, body_size(stream));

    (void)state;
    for (size_t i = 0; i < fields->count && decision_passes(decision); i++) {
        if (!field_overrides_method(&fields->items[i]))
            continue;

        struct decision other = policy_decide_request(policy, &connection->destination,
                                                      fields->items[i].value, stream->target);

        if (!decision_passes(other))
            decision = other;
    }
    stream_apply(stream, decision);
}

static enum filter_step check_head(struct stream *stream, struct head *head, void *state)
{
    apply_request_rules(stream, state);
    if (stream_is_halted(stream) || (head->bodiless && !stream_wants_upgrade(stream)))
        return STEP_DONE;
    /* A chunked or HTTP/2 request may still end without a body. Its head waits until that is
     * known. */
    if (stream->decision.body_max == 0 && stream->request.received != PROGRESS_WHOLE) {
        stream_ask_for_body(stream);
        return STEP_WAIT;
    }
    return head->length > 0 ? STEP_DONE : STEP_WANT_BODY;
}

/* Checks a body whose size the head did not state. */
static enum filter_step check_body(struct stream *stream, struct body *body, void *state)
{
    if (body_size(stream) > stream->decision.body_max)
        apply_request_rules(stream, state);
    if (!stream_is_halted(stream))
        queue_move_some(body->in, body->out, BACKLOG_MAX);
    return body->ended && body->in->len == 0 ? STEP_DONE : STEP_WAIT;
}

const struct filter filter_rules = {.request = {.head = check_head, .body = check_body},
                                    .review = apply_request_rules};

/* Holds each request to the rules about methods and paths. */
#include "tls-mitm/http/filter.h"

static void decide(struct stream *stream, void *state)
{
    const struct connection *connection = stream->connection;
    const struct policy *policy = connection->proxy->policy;
    const struct fields *fields = &stream->request.head.fields;
    struct decision decision =
        policy_decide_request(policy, &connection->destination, stream->method, stream->target);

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

static enum step check_request(struct stream *stream, struct head *head, void *state)
{
    (void)head;
    decide(stream, state);
    return STEP_DONE;
}

const struct filter filter_rules = {.request = {check_request}, .review = decide};

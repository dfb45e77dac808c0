/* Records calls to models, and holds them to `limits.tokens`. Bodies pass unchanged, at once. */
#include "tls-mitm/filters/sigv4.h"
#include "tls-mitm/http/filter.h"
#include "tls-mitm/llm/call.h"
#include "tls-mitm/llm/meter.h"

struct metering {
    enum llm_route route;
    const struct meter_kind *kind;
    void *meter; /* NULL unless it is a call */
};

static void refuse_uncountable(struct stream *stream, void *state)
{
    if (((struct metering *)state)->route == ROUTE_UNCOUNTABLE)
        llm_pass_uncounted(stream, "a request to this path");
}

static enum step take_request_head(struct stream *stream, struct head *head, void *state)
{
    struct metering *metering = state;

    metering->route =
        llm_route_of(connection_host(stream->connection).text, head, stream->wants_websocket);
    refuse_uncountable(stream, state);
    if (metering->route == ROUTE_OTHER || metering->route == ROUTE_UNCOUNTABLE ||
        !llm_check_budget(stream))
        return STEP_DONE;
    /* A coding that cannot be read costs the sandbox an estimate, so it gains nothing by this. */
    if (!sigv4_covers(stream, "accept-encoding")) {
        fields_remove(&head->fields, SPAN("accept-encoding"));
        fields_add(&head->fields, &stream->arena, SPAN("Accept-Encoding"), SPAN("identity"));
    }
    fields_remove(&head->fields, SPAN("sec-websocket-extensions"));
    metering->kind = stream->wants_websocket ? &meter_socket : &meter_exchange;
    metering->meter = metering->kind->open(stream, metering->route);
    return metering->meter ? STEP_TAP : STEP_DONE;
}

static enum step take_reply_head(struct stream *stream, struct head *head, void *state)
{
    struct metering *metering = state;

    (void)stream;
    if (metering->meter && metering->kind->reply_head)
        metering->kind->reply_head(metering->meter, head);
    return metering->meter ? STEP_TAP : STEP_DONE;
}

static enum step watch(struct stream *stream, struct body *body, const struct meter_side *side,
                       void *meter)
{
    while (body->in->len && body->out->len < BACKLOG_MAX) {
        struct span bytes = queue_front(body->in);

        side->feed(meter, bytes);
        if (stream_is_settled(stream))
            return STEP_WAIT;
        queue_move_some(body->in, body->out, bytes.len);
    }
    if (!body->ended || body->in->len)
        return STEP_WAIT;
    if (side->end)
        side->end(meter);
    return STEP_DONE;
}

static enum step watch_request(struct stream *stream, struct body *body, void *state)
{
    struct metering *metering = state;

    return watch(stream, body, &metering->kind->request, metering->meter);
}

static enum step watch_reply(struct stream *stream, struct body *body, void *state)
{
    struct metering *metering = state;

    return watch(stream, body, &metering->kind->reply, metering->meter);
}

static void release(void *state)
{
    struct metering *metering = state;

    if (metering->meter)
        metering->kind->close(metering->meter);
}

const struct filter filter_llm = {
    sizeof(struct metering), .request = {take_request_head, watch_request},
    .response = {take_reply_head, watch_reply}, .review = refuse_uncountable, .release = release};

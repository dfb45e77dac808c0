/* The filter that records calls to models and enforces `limits.tokens`. Bodies are forwarded
 * unchanged and without delay. The meters in tls-mitm/llm/ do the counting. */
#include "tls-mitm/filters/sigv4.h"
#include "tls-mitm/http/filter.h"
#include "tls-mitm/llm/call.h"
#include "tls-mitm/llm/meter.h"

struct llm_filter_state {
    enum llm_route route;
    const struct meter_kind *kind;
    void *meter; /* NULL unless the request is a call to a model */
};

static void refuse_uncountable(struct stream *stream, void *state)
{
    if (((struct llm_filter_state *)state)->route == ROUTE_UNCOUNTABLE)
        llm_pass_uncounted(stream, "a request to this path");
}

static enum filter_step take_request_head(struct stream *stream, struct head *head, void *state)
{
    struct llm_filter_state *metering = state;

    metering->route =
        llm_route_of(connection_host(stream->connection).text, head, stream->wants_websocket);
    refuse_uncountable(stream, state);
    if (metering->route == ROUTE_OTHER || metering->route == ROUTE_UNCOUNTABLE ||
        !llm_check_budget(stream))
        return STEP_DONE;
    /* Ask for an uncompressed reply, unless the client has signed this header. A reply that cannot
     * be decoded is charged a high estimate, so the sandbox gains nothing by signing it. */
    if (!sigv4_covers(stream, "accept-encoding")) {
        fields_remove(&head->fields, SPAN("accept-encoding"));
        fields_add(&head->fields, &stream->arena, SPAN("Accept-Encoding"), SPAN("identity"));
    }
    fields_remove(&head->fields, SPAN("sec-websocket-extensions"));
    metering->kind = stream->wants_websocket ? &meter_socket : &meter_exchange;
    metering->meter = metering->kind->open(stream, metering->route);
    return metering->meter ? STEP_WANT_BODY : STEP_DONE;
}

static enum filter_step take_reply_head(struct stream *stream, struct head *head, void *state)
{
    struct llm_filter_state *metering = state;

    (void)stream;
    if (metering->meter && metering->kind->reply_head)
        metering->kind->reply_head(metering->meter, head);
    return metering->meter ? STEP_WANT_BODY : STEP_DONE;
}

static enum filter_step watch(struct stream *stream, struct body *body,
                              const struct meter_side *side, void *meter)
{
    while (body->in->len && body->out->len < BACKLOG_MAX) {
        struct span bytes = queue_front(body->in);

        side->feed(meter, bytes);
        if (stream_is_halted(stream))
            return STEP_WAIT;
        queue_move_some(body->in, body->out, bytes.len);
    }
    if (!body->ended || body->in->len)
        return STEP_WAIT;
    if (side->end)
        side->end(meter);
    return STEP_DONE;
}

static enum filter_step watch_request(struct stream *stream, struct body *body, void *state)
{
    struct llm_filter_state *metering = state;

    return watch(stream, body, &metering->kind->request, metering->meter);
}

static enum filter_step watch_reply(struct stream *stream, struct body *body, void *state)
{
    struct llm_filter_state *metering = state;

    return watch(stream, body, &metering->kind->reply, metering->meter);
}

static void release(void *state)
{
    struct llm_filter_state *metering = state;

    if (metering->meter)
        metering->kind->close(metering->meter);
}

const struct filter filter_llm = {.state_size = sizeof(struct llm_filter_state),
                                  .request = {.head = take_request_head, .body = watch_request},
                                  .response = {.head = take_reply_head, .body = watch_reply},
                                  .review = refuse_uncountable,
                                  .release = release};

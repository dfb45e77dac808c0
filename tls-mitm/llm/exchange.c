/* Meters a call that is one HTTP request and its reply. */
#include "tls-mitm/filters/decoder.h"
#include "tls-mitm/llm/call.h"
#include "tls-mitm/llm/meter.h"
#include "tls-mitm/llm/reply.h"

enum {
    DECODERS_MAX = 16, /* in the gate at once: the sandbox chooses the size of their windows */
    DECODED_SIZE_MAX = 256 << 20,
};

/* A body is passed on as it came; only the meter's view of it is decoded. */
struct view {
    struct decoder *decoder;
    uint64_t decoded_size;
    bool failed;
};

struct exchange {
    struct stream *stream;
    struct llm_request request;
    struct view request_view;
    struct llm_reply reply;
    struct view reply_view;
    unsigned status;
    struct llm_call call;
    bool has_started;
    bool is_settled;
};

static unsigned decoder_count;

static void view_open(struct view *view, const struct head *head)
{
    for (size_t i = 0; i < head->fields.count && !view->failed; i++) {
        const struct field *field = &head->fields.items[i];

        if (!field_is(field, "content-encoding") || field->value.len == 0 ||
            span_is_nocase(field->value, "identity"))
            continue;
        view->failed = view->decoder || decoder_count == DECODERS_MAX ||
                       !(view->decoder = decoder_new(field->value));
        decoder_count += !view->failed;
    }
}

static void view_feed(struct view *view, struct span bytes, struct exchange *exchange,
                      void (*take)(struct exchange *, struct span))
{
    if (!view->decoder && !view->failed)
        take(exchange, bytes);
    for (bool has_more = view->decoder; has_more && !view->failed;) {
        char decoded[QUEUE_CHUNK_SIZE];
        size_t offered = bytes.len;
        ssize_t len = decoder_run(view->decoder, &bytes, decoded, sizeof decoded);

        view->failed = len < 0 || (len == 0 && offered && bytes.len == offered) ||
                       (view->decoded_size += (uint64_t)len) > DECODED_SIZE_MAX;
        if (!view->failed)
            take(exchange, span_bytes(decoded, (size_t)len));
        has_more = bytes.len || len == sizeof decoded;
    }
}

static void view_close(struct view *view)
{
    decoder_count -= view->decoder != NULL;
    decoder_free(MOVE(view->decoder));
}

static void *open_exchange(struct stream *stream, enum llm_route route)
{
    struct exchange *exchange = arena_alloc(&stream->arena, sizeof *exchange);

    if (!exchange)
        return NULL;
    exchange->stream = stream;
    exchange->request.route = route;
    exchange->request.order.is_input_only = route == ROUTE_EMBEDDINGS;
    exchange->request.order.model = llm_model_in_path(stream->target);
    view_open(&exchange->request_view, &stream->request.head);
    return exchange;
}

static void start(struct exchange *exchange)
{
    llm_call_start(&exchange->call, exchange->stream, &exchange->request.order);
    exchange->has_started = true;
}

/* The budget is asked again before the request's last bytes pass, however long they took. */
static void admit(struct exchange *exchange)
{
    struct llm_request *request = &exchange->request;

    request->is_unreadable |= exchange->request_view.failed;
    if (!llm_check_request(exchange->stream, request))
        return;
    if (exchange->has_started)
        exchange->call.order = request->order;
    else if ((request->is_whole || request->is_unreadable) && llm_check_budget(exchange->stream))
        start(exchange);
}

static void take_request(struct exchange *exchange, struct span bytes)
{
    llm_request_feed(&exchange->request, bytes);
}

static void feed_request(void *meter, struct span bytes)
{
    struct exchange *exchange = meter;

    view_feed(&exchange->request_view, bytes, exchange, take_request);
    admit(exchange);
}

static void end_request(void *meter)
{
    struct exchange *exchange = meter;

    llm_request_end(&exchange->request);
    view_close(&exchange->request_view);
    admit(exchange);
}

/* After a timeout or a lost connection on the provider's side, the model may have run. */
static bool is_refusal(unsigned status)
{
    return status >= 300 && status != 408 && status != 499 && status != 502 && status != 504 &&
           status != 524;
}

static struct llm_cost cost_so_far(const struct exchange *exchange)
{
    struct llm_cost cost = llm_call_cost(&exchange->call, &exchange->reply.report,
                                         exchange->reply.has_ended && exchange->status < 300);

    return cost.estimated && is_refusal(exchange->status) ? (struct llm_cost){0} : cost;
}

static void take_reply_head(void *meter, const struct head *head)
{
    struct exchange *exchange = meter;

    exchange->status = head->status;
    view_open(&exchange->reply_view, head);
    /* An origin may answer before it has the whole request. */
    if (!exchange->has_started)
        start(exchange);
}

static void take_reply(struct exchange *exchange, struct span bytes)
{
    llm_reply_feed(&exchange->reply, bytes);
}

static void feed_reply(void *meter, struct span bytes)
{
    struct exchange *exchange = meter;

    view_feed(&exchange->reply_view, bytes, exchange, take_reply);
    exchange->reply.report.has_gap |= exchange->reply_view.failed;

    /* A client may start its next call on the last event, before the body has ended. */
    struct llm_cost cost = cost_so_far(exchange);

    token_hold_resize(&exchange->call.hold, cost.input + cost.output);
}

static void settle(struct exchange *exchange)
{
    if (!exchange->has_started || exchange->is_settled)
        return;
    exchange->is_settled = true;
    if (exchange->status || exchange->stream->request.bytes_sent)
        llm_call_settle(&exchange->call, exchange->stream, &exchange->reply.report,
                        cost_so_far(exchange), exchange->status);
    else
        token_hold_settle(&exchange->call.hold, 0);
}

static void end_reply(void *meter)
{
    struct exchange *exchange = meter;

    llm_reply_end(&exchange->reply);
    settle(exchange);
}

static void close_exchange(void *meter)
{
    struct exchange *exchange = meter;

    settle(exchange);
    view_close(&exchange->request_view);
    view_close(&exchange->reply_view);
    llm_request_free(&exchange->request);
    llm_reply_free(&exchange->reply);
}

const struct meter_kind meter_exchange = {open_exchange,
                                          take_reply_head,
                                          {feed_request, end_request},
                                          {feed_reply, end_reply},
                                          close_exchange};

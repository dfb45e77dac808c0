/* Meters a call that is one HTTP request and its reply. */
#include "tls-mitm/content/decoder.h"
#include "tls-mitm/llm/call.h"
#include "tls-mitm/llm/meter.h"
#include "tls-mitm/llm/reply.h"

enum {
    DECODERS_MAX = 16, /* at once in the gate, because the sandbox chooses their window sizes */
    DECODED_SIZE_MAX = 256 << 20,
};

/* Decodes a copy of a body for the meter. The body itself is forwarded unchanged. */
struct decoded_body {
    struct content_decoder *decoder;
    uint64_t decoded_size;
    bool failed;
};

struct exchange_meter {
    struct stream *stream;
    struct llm_request request;
    struct decoded_body request_body;
    struct llm_reply reply;
    struct decoded_body reply_body;
    unsigned status;
    struct llm_call call;
    bool has_started;
    bool is_settled;
};

static unsigned decoder_count;

static void decoded_body_open(struct decoded_body *body, const struct head *head)
{
    for (size_t i = 0; i < head->fields.count && !body->failed; i++) {
        const struct field *field = &head->fields.items[i];

        if (!field_is(field, "content-encoding") || field->value.len == 0 ||
            span_is_nocase(field->value, "identity"))
            continue;
        body->failed = body->decoder || decoder_count == DECODERS_MAX ||
                       !(body->decoder = decoder_new(field->value));
        decoder_count += !body->failed;
    }
}

static void decoded_body_feed(struct decoded_body *body, struct span bytes,
                              struct exchange_meter *exchange,
                              void (*take)(struct exchange_meter *, struct span))
{
    if (!body->decoder && !body->failed)
        take(exchange, bytes);
    for (bool has_more = body->decoder; has_more && !body->failed;) {
        char decoded[QUEUE_CHUNK_SIZE];
        size_t offered = bytes.len;
        ssize_t len = decoder_run(body->decoder, &bytes, decoded, sizeof decoded);

        body->failed = len < 0 || (len == 0 && offered && bytes.len == offered) ||
                       (body->decoded_size += (uint64_t)len) > DECODED_SIZE_MAX;
        if (!body->failed)
            take(exchange, span_bytes(decoded, (size_t)len));
        has_more = bytes.len || len == sizeof decoded;
    }
}

static void decoded_body_close(struct decoded_body *body)
{
    decoder_count -= body->decoder != NULL;
    decoder_free(MOVE(body->decoder));
}

static void *open_exchange(struct stream *stream, enum llm_route route)
{
    struct exchange_meter *exchange = arena_alloc(&stream->arena, sizeof *exchange);

    if (!exchange)
        return NULL;
    exchange->stream = stream;
    exchange->request.route = route;
    exchange->request.params.is_input_only = route == ROUTE_EMBEDDINGS;
    exchange->request.params.model = llm_model_in_path(stream->target);
    decoded_body_open(&exchange->request_body, &stream->request.head);
    return exchange;
}

static void start(struct exchange_meter *exchange)
{
    llm_call_start(&exchange->call, exchange->stream, &exchange->request.params);
    exchange->has_started = true;
}

/* The budget is checked again before the request's last bytes pass, because a sandbox could delay
 * those bytes for any time. */
static void admit(struct exchange_meter *exchange)
{
    struct llm_request *request = &exchange->request;

    request->is_unreadable |= exchange->request_body.failed;
    if (!llm_check_request(exchange->stream, request))
        return;
    if (exchange->has_started)
        exchange->call.params = request->params;
    else if ((request->is_whole || request->is_unreadable) && llm_check_budget(exchange->stream))
        start(exchange);
}

static void take_request(struct exchange_meter *exchange, struct span bytes)
{
    llm_request_feed(&exchange->request, bytes);
}

static void feed_request(void *meter, struct span bytes)
{
    struct exchange_meter *exchange = meter;

    decoded_body_feed(&exchange->request_body, bytes, exchange, take_request);
    admit(exchange);
}

static void end_request(void *meter)
{
    struct exchange_meter *exchange = meter;

    llm_request_end(&exchange->request);
    decoded_body_close(&exchange->request_body);
    admit(exchange);
}

/* Returns whether the status means that the model did not run. After a timeout or a lost connection
 * on the provider's side, it may have run. */
static bool is_refusal(unsigned status)
{
    return status >= 300 && status != 408 && status != 499 && status != 502 && status != 504 &&
           status != 524;
}

static struct llm_cost cost_so_far(const struct exchange_meter *exchange)
{
    struct llm_cost cost = llm_call_cost(&exchange->call, &exchange->reply.report,
                                         exchange->reply.has_ended && exchange->status < 300);

    return cost.estimated && is_refusal(exchange->status) ? (struct llm_cost){0} : cost;
}

static void take_reply_head(void *meter, const struct head *head)
{
    struct exchange_meter *exchange = meter;

    exchange->status = head->status;
    decoded_body_open(&exchange->reply_body, head);
    /* An origin may answer before it has the whole request. */
    if (!exchange->has_started)
        start(exchange);
}

static void take_reply(struct exchange_meter *exchange, struct span bytes)
{
    llm_reply_feed(&exchange->reply, bytes);
}

static void feed_reply(void *meter, struct span bytes)
{
    struct exchange_meter *exchange = meter;

    decoded_body_feed(&exchange->reply_body, bytes, exchange, take_reply);
    exchange->reply.report.has_gap |= exchange->reply_body.failed;

    /* A client may start its next call on the last event, before the body has ended. */
    struct llm_cost cost = cost_so_far(exchange);

    token_reservation_resize(&exchange->call.reservation, cost.input + cost.output);
}

static void settle(struct exchange_meter *exchange)
{
    if (!exchange->has_started || exchange->is_settled)
        return;
    exchange->is_settled = true;
    if (exchange->status || exchange->stream->request.bytes_sent)
        llm_call_settle(&exchange->call, exchange->stream, &exchange->reply.report,
                        cost_so_far(exchange), exchange->status);
    else
        token_reservation_settle(&exchange->call.reservation, 0);
}

static void end_reply(void *meter)
{
    struct exchange_meter *exchange = meter;

    llm_reply_end(&exchange->reply);
    settle(exchange);
}

static void close_exchange(void *meter)
{
    struct exchange_meter *exchange = meter;

    settle(exchange);
    decoded_body_close(&exchange->request_body);
    decoded_body_close(&exchange->reply_body);
    llm_request_free(&exchange->request);
    llm_reply_free(&exchange->reply);
}

const struct meter_kind meter_exchange = {.open = open_exchange,
                                          .reply_head = take_reply_head,
                                          .request = {.feed = feed_request, .end = end_request},
                                          .reply = {.feed = feed_reply, .end = end_reply},
                                          .close = close_exchange};

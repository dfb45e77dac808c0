/* Meters the calls on one WebSocket of the Responses API. */
#include "tls-mitm/content/websocket_reader.h"
#include "tls-mitm/llm/call.h"
#include "tls-mitm/llm/meter.h"
#include "tls-mitm/llm/reply.h"

enum {
    OPEN_CALLS_MAX = 32
};

enum call_end {
    CALL_ENDED,
    CALL_CUT_OFF,
};

struct socket_meter {
    struct stream *stream;
    struct websocket_reader request_frames;
    struct llm_request request;
    struct websocket_reader reply_frames;
    struct llm_reply reply;
    struct llm_call calls[OPEN_CALLS_MAX];
    size_t call_count;
    size_t running_count;    /* the calls that the origin has started */
    uint64_t other_messages; /* messages that are not calls, which an error may refer to */
};

static const struct llm_report no_report;

static void *open_socket(struct stream *stream, enum llm_route route)
{
    struct socket_meter *meter = arena_alloc(&stream->arena, sizeof *meter);

    if (meter) {
        meter->stream = stream;
        meter->request.route = route;
    }
    return meter;
}

/* Events do not say which call they belong to. Each is attributed to the cheapest call, so that the
 * most expensive calls remain to be charged if the sandbox hangs up. */
static struct llm_call take_cheapest(struct socket_meter *meter)
{
    struct llm_call *cheapest = meter->calls;

    for (size_t i = 1; i < meter->call_count; i++)
        if (meter->calls[i].reservation.tokens < cheapest->reservation.tokens)
            cheapest = &meter->calls[i];

    struct llm_call call = *cheapest;

    *cheapest = meter->calls[--meter->call_count];
    if (meter->running_count > meter->call_count)
        meter->running_count = meter->call_count;
    return call;
}

static void settle_one(struct socket_meter *meter, const struct llm_report *report,
                       enum call_end how)
{
    struct llm_call call = take_cheapest(meter);

    llm_call_settle(&call, meter->stream, report, llm_call_cost(&call, report, how == CALL_ENDED),
                    0);
}

static void start_call(struct socket_meter *meter, const struct llm_call_params *params)
{
    if (meter->call_count == OPEN_CALLS_MAX)
        stream_deny(meter->stream, 429, NULL, reason_of(REASON_TOO_MANY_CALLS));
    else
        llm_call_start(&meter->calls[meter->call_count++], meter->stream, params);
}

static void take_request_part(struct span part, bool is_last, void *context)
{
    struct socket_meter *meter = context;
    struct llm_request *request = &meter->request;

    llm_request_feed(request, part);
    if (!is_last || stream_is_halted(meter->stream))
        return;
    llm_request_end(request);

    bool is_call = request->creates_response || !request->has_type;

    /* Other messages can steer a running response, whose tokens are already reserved. */
    if (llm_check_request(meter->stream, request) && !is_call)
        meter->other_messages++;
    else if (!stream_is_halted(meter->stream) && llm_check_budget(meter->stream))
        start_call(meter, &request->params);
    llm_request_free(request);
}

static void feed_request(void *context, struct span bytes)
{
    struct socket_meter *meter = context;

    websocket_reader_feed(&meter->request_frames, bytes, take_request_part, meter);
    if (meter->request_frames.failed)
        llm_pass_uncounted(meter->stream, "a WebSocket with extensions");
}

/* The origin may start a response that no message asked for, such as one that follows steering. */
static void start_unrequested_call(struct socket_meter *meter)
{
    llm_check_budget(meter->stream);
    start_call(meter, &(struct llm_call_params){.has_stored_input = true});
}

static void take_error(struct socket_meter *meter)
{
    if (meter->other_messages) {
        meter->other_messages--;
    } else if (meter->call_count > meter->running_count) {
        struct llm_call call = take_cheapest(meter);

        llm_call_settle(&call, meter->stream, &no_report, (struct llm_cost){0}, 0);
    }
}

static void take_reply_part(struct span part, bool is_last, void *context)
{
    struct socket_meter *meter = context;
    struct llm_report *report = &meter->reply.report;

    llm_reply_feed(&meter->reply, part);
    if (!is_last)
        return;
    llm_reply_end(&meter->reply);
    if (report->milestone == MILESTONE_STARTED) {
        if (meter->running_count == meter->call_count)
            start_unrequested_call(meter);
        meter->running_count += meter->running_count < meter->call_count;
    } else if (report->milestone == MILESTONE_ENDED) {
        if (meter->call_count == 0)
            start_unrequested_call(meter);
        meter->running_count -= meter->running_count != 0;
        settle_one(meter, report, CALL_ENDED);
        llm_reply_free(&meter->reply);
    } else if (report->milestone == MILESTONE_ERROR) {
        take_error(meter);
    }
    report->milestone = MILESTONE_NONE;
}

static void feed_reply(void *context, struct span bytes)
{
    struct socket_meter *meter = context;

    if (!meter->stream->upgraded)
        return;
    websocket_reader_feed(&meter->reply_frames, bytes, take_reply_part, meter);
    if (meter->reply_frames.failed)
        llm_pass_uncounted(meter->stream, "a WebSocket with extensions");
}

static void close_socket(void *context)
{
    struct socket_meter *meter = context;

    while (meter->call_count)
        settle_one(meter, meter->call_count == 1 ? &meter->reply.report : &no_report, CALL_CUT_OFF);
    llm_request_free(&meter->request);
    llm_reply_free(&meter->reply);
}

const struct meter_kind meter_socket = {.open = open_socket,
                                        .request = {.feed = feed_request},
                                        .reply = {.feed = feed_reply},
                                        .close = close_socket};

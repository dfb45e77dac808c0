/* The life of a stream: the gate's own replies, retries after a lost origin, and interim
 * replies. */
#include "tls-mitm/http/stream.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/texts.h"
#include "tls-mitm/http/filter.h"
#include "tls-mitm/http/session.h"

enum {
    ATTEMPTS_MAX = 2,
    INTERIMS_MAX = 1024,
    /* An origin refuses a request when it sees the head, so at most one flow-control window of the
     * body has been sent by then. */
    KEPT_BODY_MAX = 4 << 20,
    KEPT_BODIES_MAX = 32 << 20,
};

struct stream *stream_new(struct session *session, struct connection *connection)
{
    struct stream *stream = calloc(1, sizeof *stream);

    if (!stream)
        return NULL;
    stream->session = session;
    stream->number = ++session->last_stream_number;
    stream->connection = connection;
    stream->request.head.length = stream->response.head.length = LENGTH_UNKNOWN;
    stream->started_ms = clock_ms();
    TAILQ_INSERT_TAIL(&session->streams, stream, link);
    leg_attach(&stream->client, &session->client);
    return stream;
}

bool stream_waits_for_origin(const struct stream *stream)
{
    return !stream_is_halted(stream) && !stream->origin.peer &&
           stream->request.filtered != PROGRESS_NONE && stream->response.received == PROGRESS_NONE;
}

bool stream_is_delivered(const struct stream *stream)
{
    const struct peer *origin = stream->origin.peer;

    return stream->request.sent == PROGRESS_WHOLE &&
           (stream->response.head.status >= 300 || origin->codec == &http2_client ||
            wire_is_flushed(origin->wire));
}

bool stream_reply_is_bodiless(const struct stream *stream)
{
    unsigned status = stream->response.head.status;

    return status < 200 || status == 204 || status == 304 || span_is(stream->method, "HEAD");
}

static const char *keep(struct stream *stream, const char *text)
{
    return text ? arena_string(&stream->arena, span_of(text)) : NULL;
}

void stream_break(struct stream *stream, struct reason reason)
{
    stream->broken = true;
    if (reason.code && (!stream->reason.code || stream->decision.verdict == VERDICT_OBSERVE))
        stream->reason = reason_copy(reason, &stream->arena);
}

static const char *phrase_for(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {{.status = 200, .phrase = "OK"},
                   {.status = 400, .phrase = "Bad Request"},
                   {.status = 401, .phrase = "Unauthorized"},
                   {.status = 403, .phrase = "Forbidden"},
                   {.status = 421, .phrase = "Misdirected Request"},
                   {.status = 429, .phrase = "Too Many Requests"},
                   {.status = 431, .phrase = "Request Header Fields Too Large"},
                   {.status = 503, .phrase = "Service Unavailable"}};

    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "Bad Gateway";
}

/* Returns the reason and the rule, as text that is safe in a header. */
static struct span explanation(struct stream *stream)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    text_as_ascii(&text, span_of(reason_text(stream->reason).text));
    if (stream->denied && stream->rule) {
        buffer_add(&text, SPAN(" (rule: "));
        text_as_ascii(&text, span_of(stream->rule));
        buffer_add(&text, SPAN(")"));
    }
    return arena_copy(&stream->arena, buffer_span(&text));
}

static void answer(struct stream *stream, unsigned status, const char *content_type,
                   struct span body)
{
    struct flow *response = &stream->response;
    struct head *head = &response->head;

    if (response->sent != PROGRESS_NONE) {
        stream->broken = true;
        return;
    }
    stream->answered = true;
    stream->upgraded = false;
    queue_clear(&response->input);
    queue_clear(&response->output);
    *response = (struct flow){.received = PROGRESS_WHOLE,
                              .filtered = PROGRESS_WHOLE,
                              .body_filters = response->body_filters};
    *head = (struct head){.status = status,
                          .phrase = span_of(phrase_for(status)),
                          .length = (int64_t)body.len,
                          .bodiless = span_is(stream->request.head.method, "HEAD")};
    fields_add(&head->fields, &stream->arena, SPAN("Content-Type"), span_of(content_type));
    if (stream->denied || status != 200)
        fields_add(&head->fields, &stream->arena, SPAN("X-Keyweir-Denied"), explanation(stream));
    if (!head->bodiless)
        queue_add(&response->output, body);
}

static void answer_in_words(struct stream *stream, unsigned status, const char *opening,
                            const char *closing)
{
    struct span why = explanation(stream);

    answer(
        stream, status, "text/plain; charset=utf-8",
        span_of(arena_printf(&stream->arena, "%s: %.*s.%s\n", opening, SPAN_FORMAT(why), closing)));
}

static bool note_denial(struct stream *stream, const char *rule, struct reason reason)
{
    if (stream_is_halted(stream))
        return false;
    stream->denied = true;
    stream->rule = keep(stream, rule);
    stream->reason = reason_copy(reason, &stream->arena);
    return true;
}

void stream_deny(struct stream *stream, unsigned status, const char *rule, struct reason reason)
{
    if (!note_denial(stream, rule, reason))
        return;
    if (status == 400 || status == 431)
        answer_in_words(stream, status, "keyweir cannot pass this request on", "");
    else
        answer_in_words(stream, status, "keyweir denied this request",
                        " This is the sandbox's network policy, not a fault; only its owner can "
                        "change it.");
}

void stream_deny_exposure(struct stream *stream, struct reason reason)
{
    if (note_denial(stream, NULL, reason))
        answer_in_words(stream, 403, "keyweir denied this request",
                        " Use the placeholder in the secret's variable. The sandbox's owner should "
                        "replace that key, and take it out of the sandbox.");
}

void stream_deny_with(struct stream *stream, unsigned status, const char *rule,
                      struct reason reason, const char *content_type, struct span body)
{
    if (note_denial(stream, rule, reason))
        answer(stream, status, content_type, body);
}

void stream_deny_over_limit(struct stream *stream, struct limit_refusal refusal)
{
    stream_deny(stream, 429, refusal.rule, reason_of(refusal.reason));
    if (refusal.retry_after_s && stream->answered)
        fields_add(&stream->response.head.fields, &stream->arena, SPAN("Retry-After"),
                   span_of(arena_printf(&stream->arena, "%u", refusal.retry_after_s)));
    else if (stream->answered) /* or Anthropic's and OpenAI's SDKs retry for minutes */
        fields_add(&stream->response.head.fields, &stream->arena, SPAN("x-should-retry"),
                   SPAN("false"));
}

bool stream_find_budget(struct stream *stream, const struct rule *rule, struct budget *budget)
{
    struct proxy *proxy = stream->connection->proxy;

    if (!result_failed(budget_for(&proxy->budgets, proxy->policy, rule, budget)))
        return true;
    stream_deny(stream, 429, NULL, reason_of(REASON_TOO_MANY_LIMITS));
    return false;
}

void stream_answer(struct stream *stream, unsigned status, struct reason reason,
                   const char *content_type, struct span body)
{
    if (stream_is_halted(stream))
        return;
    stream->reason = reason_copy(reason, &stream->arena);
    answer(stream, status, content_type, body);
}

void stream_insist_on_reply(struct stream *stream)
{
    stream->insists_on_reply = stream->needs_http1 = true;
}

void stream_fail(struct stream *stream, struct reason reason)
{
    if (stream_is_halted(stream))
        return;
    stream->reason = reason_copy(reason, &stream->arena);
    answer_in_words(stream, 502, "keyweir could not get this request answered", "");
}

void stream_apply(struct stream *stream, struct decision decision)
{
    if (!decision_passes(decision)) {
        stream_deny(stream, 403, rule_text(decision.rule), decision.reason);
        return;
    }
    stream->decision = decision;
    stream->rule = keep(stream, rule_text(decision.rule));
    stream->reason = decision.reason;
}

bool stream_is_repeatable(const struct stream *stream)
{
    return stream->request.filtered == PROGRESS_WHOLE && stream->request.bytes_received == 0 &&
           (span_is(stream->method, "GET") || span_is(stream->method, "HEAD") ||
            span_is(stream->method, "OPTIONS"));
}

bool stream_can_resend(const struct stream *stream)
{
    return stream->sent_body.len == stream->request.bytes_sent;
}

void stream_forget_sent(struct stream *stream)
{
    stream->connection->proxy->pool->kept_body_bytes -= stream->sent_body.len;
    queue_clear(&stream->sent_body);
}

void stream_send_and_keep(struct stream *stream, struct queue *out, size_t len)
{
    struct queue *body = &stream->request.output;
    struct queue *copy = &stream->sent_body;
    size_t *total = &stream->connection->proxy->pool->kept_body_bytes;

    if (!stream_can_resend(stream) || stream->response.field_bytes ||
        copy->len + len > KEPT_BODY_MAX || *total + len > KEPT_BODIES_MAX) {
        stream_forget_sent(stream);
        queue_move_some(body, out, len);
        return;
    }
    *total -= copy->len;
    for (struct span part; (part = span_first(queue_front(body), len)).len; len -= part.len) {
        queue_add(copy, part);
        queue_add(out, part);
        queue_drop(body, part.len);
    }
    *total += copy->len;
}

static void rewind_request(struct stream *stream)
{
    struct flow *request = &stream->request;

    stream->connection->proxy->pool->kept_body_bytes -= stream->sent_body.len;
    queue_move(&request->output, &stream->sent_body);
    queue_move(&stream->sent_body, &request->output);
    request->bytes_sent = 0;
    request->sent = PROGRESS_NONE;
}

void stream_lose_origin(struct stream *stream, enum request_processing processing,
                        const char *failure)
{
    struct flow *response = &stream->response;
    bool is_unprocessed = processing == REQUEST_UNPROCESSED;

    if (stream_is_halted(stream) || response->received == PROGRESS_WHOLE)
        return;
    if (response->received == PROGRESS_HEAD) {
        response->cut_short = true;
        stream->reason = reason_with(REASON_REPLY_CUT_SHORT, keep(stream, failure));
    } else if ((is_unprocessed || stream_is_repeatable(stream)) && stream_can_resend(stream) &&
               response->field_bytes == 0 &&
               stream->attempts < ATTEMPTS_MAX + (unsigned)is_unprocessed) {
        rewind_request(stream);
    } else {
        stream_fail(stream, reason_with(REASON_NO_REPLY, failure));
    }
}

static void add_interim(struct stream *stream, struct head head)
{
    struct interim *interim = arena_alloc(&stream->arena, sizeof *interim);
    struct interim **end = &stream->interims;

    while (*end)
        end = &(*end)->next;
    if (interim)
        *(*end = interim) = (struct interim){.head = head};
}

void stream_pass_interim(struct stream *stream)
{
    struct head *head = &stream->response.head;

    if (++stream->interim_count > INTERIMS_MAX) {
        stream_fail(stream,
                    reason_with(REASON_TOO_MANY_INTERIM_REPLIES, number_text(INTERIMS_MAX).text));
        return;
    }
    filters_pass_interim(stream, &head->fields);
    head->phrase = head->status == 100 ? SPAN("Continue") : SPAN("");
    add_interim(stream, *head);
    *head = (struct head){.length = LENGTH_UNKNOWN};
}

void stream_ask_for_body(struct stream *stream)
{
    if (!fields_list_token(&stream->request.head.fields, "expect", "100-continue"))
        return;
    fields_remove(&stream->request.head.fields, SPAN("expect"));
    add_interim(stream, (struct head){.status = 100, .phrase = SPAN("Continue")});
}

static void flow_clear(struct flow *flow)
{
    queue_clear(&flow->input);
    queue_clear(&flow->output);
}

void stream_finish(struct stream *stream)
{
    stream_record(stream);
    leg_detach(&stream->origin, stream);
    leg_detach(&stream->client, stream);
    filters_release(stream);
    stream_forget_sent(stream);
    flow_clear(&stream->request);
    flow_clear(&stream->response);
    TAILQ_REMOVE(&stream->session->streams, stream, link);
    arena_free(&stream->arena);
    free(stream);
}

/* Keeps a host that holds a secret from handing it back, in any reply. */
#include "tls-mitm/filters/boundaries.h"
#include "tls-mitm/filters/credentials.h"
#include "tls-mitm/filters/range.h"
#include "tls-mitm/filters/sieve.h"
#include "tls-mitm/filters/websocket.h"
#include "tls-mitm/http/filter.h"

enum {
    /* Far longer than a round trip, so that a sandbox cannot cause it by reading slowly. */
    SILENCE_S = 1,
};

struct masking {
    struct mask mask;
    struct websocket websocket;
    struct boundaries boundaries;
    struct event *silence; /* see watch_for_silence() */
    bool is_silent;
    struct connection *connection;
    struct range range;
    struct queue untrimmed;
    /* A compressed body goes through the sieve, unless it is to be delivered decoded. */
    struct sieve sieve;
    struct decoder *decoder;
    bool decoder_has_more;
};

static void choose_leases(struct stream *stream, struct mask *mask)
{
    const struct lease *found[BINDINGS_MAX];
    size_t count = leases_of_host(stream, found);
    const struct lease **kept = count ? arena_alloc(&stream->arena, count * sizeof *kept) : NULL;

    if (kept) {
        mask->leases = memcpy(kept, found, count * sizeof *kept);
        mask->count = count;
        mask->covers_encodings = true;
    }
}

static bool echoes_request(struct span method)
{
    return span_is_nocase(method, "TRACE") || span_is_nocase(method, "TRACK");
}

static enum step prepare_request(struct stream *stream, struct head *head, void *state)
{
    struct masking *masking = state;

    choose_leases(stream, &masking->mask);
    if (masking->mask.count == 0)
        return STEP_DONE;
    if (echoes_request(head->method))
        stream_deny(stream, 403, NULL, reason_of(REASON_TRACE_METHOD));
    fields_remove(&head->fields, SPAN("accept-encoding"));
    fields_add(&head->fields, &stream->arena, SPAN("Accept-Encoding"), SPAN("identity"));
    fields_remove(&head->fields, SPAN("grpc-accept-encoding"));
    fields_remove(&head->fields, SPAN("connect-accept-encoding"));
    fields_remove(&head->fields, SPAN("sec-websocket-extensions"));
    range_widen(&masking->range, stream, &masking->mask);
    return STEP_DONE;
}

/* A request that is still waiting for its swap may now get a secret that was just bound. */
static void review(struct stream *stream, void *state)
{
    if (stream->request.filtered == PROGRESS_NONE)
        prepare_request(stream, &stream->request.head, state);
}

static void mask_text(struct stream *stream, const struct mask *mask, struct span *text)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct span masked = mask_whole(mask, *text, &scratch);

    stream->arena.failed |= scratch.failed;
    if (masked.data != text->data)
        *text = arena_copy(&stream->arena, masked);
}

static void mask_fields(struct stream *stream, struct fields *fields, void *state)
{
    const struct mask *mask = &((struct masking *)state)->mask;

    for (size_t i = 0; mask->count && i < fields->count; i++) {
        mask_text(stream, mask, &fields->items[i].name);
        mask_text(stream, mask, &fields->items[i].value);
    }
}

/* `body` is whole, and stays as it is. */
static bool holds_value(struct stream *stream, const struct mask *mask, struct span coding,
                        const struct queue *body)
{
    CLEANUP(sieve_free) struct sieve sieve = {0};
    CLEANUP(queue_clear) struct queue in = {0};
    CLEANUP(queue_clear) struct queue out = {0};
    char *bytes = arena_alloc(&stream->arena, body->len);

    queue_add(&in, span_bytes(bytes, bytes ? queue_peek(body, bytes, body->len) : 0));
    return sieve_open(&sieve, coding, mask) && sieve_pass(&sieve, &in, &out) == SIEVE_FOUND &&
           sieve.decoded.has_found;
}

/* Clients check hashes of what was stored, so they get those very bytes. But a short reply that
 * holds a value, such as an error that quotes the key, is more use decoded and masked than cut off.
 */
static void choose_decoder(struct stream *stream, struct head *head, struct span coding,
                           struct masking *masking)
{
    if (head->status != 206 && head->length != LENGTH_UNKNOWN && head->length < BACKLOG_MAX &&
        holds_value(stream, &masking->mask, coding, &stream->response.input)) {
        stream->arena.failed |= !(masking->decoder = decoder_new(coding));
        fields_remove(&head->fields, SPAN("content-encoding"));
        head->length = LENGTH_UNKNOWN;
    } else if (!sieve_open(&masking->sieve, coding, &masking->mask)) {
        stream_fail(stream, reason_of(REASON_REPLY_ENCODING));
    }
}

static enum step mask_head(struct stream *stream, struct head *head, void *state)
{
    struct masking *masking = state;
    struct span coding = SPAN("");

    if (masking->mask.count == 0)
        return STEP_DONE;

    size_t coding_count =
        head->bodiless || head->length == 0 ? 0 : content_codings(&head->fields, &coding);

    if (coding_count && head->length != LENGTH_UNKNOWN && head->length < BACKLOG_MAX &&
        stream->response.received != PROGRESS_WHOLE && !stream->upgraded)
        return STEP_WAIT;
    mask_fields(stream, &head->fields, state);
    mask_text(stream, &masking->mask, &head->phrase);

    enum range_reply reply =
        range_take_reply(&masking->range, stream, &masking->mask, coding_count);

    if (reply == RANGE_NO_REPLY)
        return STEP_WAIT;
    masking->boundaries = boundaries_of(head);
    if (coding_count && reply == RANGE_TO_SEARCH)
        choose_decoder(stream, head, coding_count == 1 ? coding : SPAN(""), masking);
    return head->bodiless && !stream->upgraded ? STEP_DONE : STEP_TAP;
}

static bool mask_decoded(struct masking *masking, struct body *body)
{
    char decoded[QUEUE_CHUNK_SIZE];

    while ((body->in->len || masking->decoder_has_more) && body->out->len < BACKLOG_MAX) {
        struct span rest = queue_front(body->in);
        size_t offered = rest.len;
        ssize_t len = decoder_run(masking->decoder, &rest, decoded, sizeof decoded);

        if (len < 0 || (len == 0 && offered && rest.len == offered))
            return false;
        queue_drop(body->in, offered - rest.len);
        mask_feed(&masking->mask, span_bytes(decoded, (size_t)len), body->out);
        masking->decoder_has_more = len == sizeof decoded;
    }
    return !body->ended || body->in->len || masking->decoder_has_more ||
           decoder_is_complete(masking->decoder);
}

/* Returns why the reply must be cut off, or REASON_NONE. Frees the sieve once it has no more to do.
 */
static enum reason_code pass_compressed(struct masking *masking, struct body *body)
{
    struct sieve *sieve = &masking->sieve;
    enum sieve_status status = sieve_pass(sieve, body->in, body->out);

    if (status == SIEVE_FOUND || status == SIEVE_FAILED)
        return status == SIEVE_FOUND ? REASON_REPLY_HOLDS_SECRET : REASON_REPLY_UNSEARCHABLE;
    if (status == SIEVE_CLEAN && (!body->ended || body->in->len))
        return REASON_NONE;
    if (!decoder_is_complete(sieve->decoder))
        return REASON_REPLY_UNSEARCHABLE;
    sieve_finish(sieve, body->out);
    mask_take_over(&masking->mask, &sieve->stored);
    sieve_free(sieve);
    return REASON_NONE;
}

static void on_silence(evutil_socket_t fd, short what, void *context)
{
    struct masking *masking = context;

    (void)fd, (void)what;
    masking->is_silent = true;
    connection_advance(masking->connection);
}

/* A short word is let go once the origin is silent or gone. So is a long one while the request is
 * still open, since the origin may be waiting for a client that waits for that word. */
static void watch_for_silence(struct stream *stream, struct masking *masking, struct body *body)
{
    bool is_gone = stream->response.cut_short;
    bool is_two_way = stream->request.received != PROGRESS_WHOLE && !is_gone;

    if (body->in->len || body->ended ||
        !(is_two_way ? mask_is_holding(&masking->mask) : mask_holds_little(&masking->mask)))
        return;
    if (masking->is_silent || is_gone) {
        mask_pause(&masking->mask, body->out);
        return;
    }
    masking->connection = stream->connection;
    if (!masking->silence)
        masking->silence = evtimer_new(stream->connection->proxy->loop, on_silence, masking);
    if (!masking->silence || (!evtimer_pending(masking->silence, NULL) &&
                              evtimer_add(masking->silence, &(struct timeval){SILENCE_S}) < 0))
        stream->arena.failed = true;
}

static void mask_plain(struct stream *stream, struct masking *masking, struct body *body)
{
    if (body->in->len && masking->silence) {
        evtimer_del(masking->silence);
        masking->is_silent = false;
    }
    while (body->in->len && body->out->len < BACKLOG_MAX) {
        bool ends_message = boundaries_follow(&masking->boundaries, queue_front(body->in));

        mask_feed_front(&masking->mask, body->in, body->out);
        if (ends_message && body->in->len == 0 && !body->ended)
            mask_pause(&masking->mask, body->out);
    }
    watch_for_silence(stream, masking, body);
}

static enum step mask_bytes(struct stream *stream, struct body *body, struct masking *masking)
{
    enum reason_code fault = REASON_NONE;

    if (masking->decoder)
        fault = mask_decoded(masking, body) ? REASON_NONE : REASON_REPLY_UNSEARCHABLE;
    else if (masking->sieve.decoder)
        fault = pass_compressed(masking, body);
    if (fault) {
        stream_fail(stream, reason_of(fault));
        return STEP_WAIT;
    }
    if (!masking->decoder && !masking->sieve.decoder)
        mask_plain(stream, masking, body);
    if (!body->ended || body->in->len || masking->decoder_has_more)
        return STEP_WAIT;
    mask_finish(&masking->mask, body->out);
    return STEP_DONE;
}

static enum step mask_range(struct stream *stream, struct body *body, struct masking *masking)
{
    struct body wide = {body->in, &masking->untrimmed, body->ended};
    bool has_ended = mask_bytes(stream, &wide, masking) == STEP_DONE;

    if (stream_is_settled(stream))
        return STEP_WAIT;
    if (range_trim(&masking->range, wide.out, has_ended, body->out))
        return STEP_DONE;
    if (has_ended)
        stream_fail(stream, reason_of(REASON_RANGE_CUT_SHORT));
    return STEP_WAIT;
}

static enum step mask_body(struct stream *stream, struct body *body, void *state)
{
    struct masking *masking = state;

    if (stream->upgraded) {
        if (!websocket_mask(&masking->websocket, &masking->mask, body->in, body->out))
            stream_fail(stream, reason_of(REASON_FRAMES_UNSEARCHABLE));
        /* A frame that never came whole is dropped. */
        return body->ended && body->out->len < BACKLOG_MAX ? STEP_DONE : STEP_WAIT;
    }
    return masking->range.trims ? mask_range(stream, body, masking)
                                : mask_bytes(stream, body, masking);
}

static void release(void *state)
{
    struct masking *masking = state;

    if (masking->silence)
        event_free(masking->silence);
    mask_free(&masking->mask);
    decoder_free(masking->decoder);
    sieve_free(&masking->sieve);
    range_free(&masking->range);
    queue_clear(&masking->untrimmed);
    websocket_free(&masking->websocket);
}

const struct filter filter_mask = {sizeof(struct masking), .request = {prepare_request},
                                   .response = {mask_head, mask_body, mask_fields},
                                   .review = review, .release = release};

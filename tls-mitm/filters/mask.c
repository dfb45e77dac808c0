/* The filter that masks real secret values in replies, so that a host that was sent a secret cannot
 * hand it back to the sandbox. */
#include "tls-mitm/filters/compressed_search.h"
#include "tls-mitm/filters/credentials.h"
#include "tls-mitm/filters/message_boundaries.h"
#include "tls-mitm/filters/range.h"
#include "tls-mitm/filters/websocket_masker.h"
#include "tls-mitm/http/filter.h"

enum {
    /* Much longer than a round trip, so that a sandbox cannot cause this silence by reading
     * slowly. */
    SILENCE_S = 1,
};

struct mask_state {
    struct mask mask;
    struct websocket_masker websocket;
    struct message_boundaries boundaries;
    struct event *silence; /* see watch_for_silence() */
    bool is_silent;
    struct connection *connection;
    struct range_request range;
    struct queue untrimmed;
    /* A compressed body is either searched and forwarded as it is, or decoded and masked. */
    struct compressed_search search;
    struct content_decoder *decoder;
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

static enum filter_step prepare_request(struct stream *stream, struct head *head, void *state)
{
    struct mask_state *masking = state;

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

/* After a reload, a request that has not reached the swap yet may get a newly bound secret. */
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
    const struct mask *mask = &((struct mask_state *)state)->mask;

    for (size_t i = 0; mask->count && i < fields->count; i++) {
        mask_text(stream, mask, &fields->items[i].name);
        mask_text(stream, mask, &fields->items[i].value);
    }
}

/* `body` must be complete. It is not changed. */
static bool holds_value(struct stream *stream, const struct mask *mask, struct span coding,
                        const struct queue *body)
{
    CLEANUP(compressed_search_free) struct compressed_search search = {0};
    CLEANUP(queue_clear) struct queue in = {0};
    CLEANUP(queue_clear) struct queue out = {0};
    char *bytes = arena_alloc(&stream->arena, body->len);

    queue_add(&in, span_bytes(bytes, bytes ? queue_peek(body, bytes, body->len) : 0));
    return compressed_search_open(&search, coding, mask) &&
           compressed_search_pass(&search, &in, &out) == COMPRESSED_FOUND &&
           search.decoded.has_found;
}

/* Clients check hashes of stored objects, so a compressed body is normally forwarded byte for byte.
 * A short reply that holds a secret, such as an error that quotes the key, is decoded and masked
 * instead, which is more useful than cutting it off. */
static void choose_decoder(struct stream *stream, struct head *head, struct span coding,
                           struct mask_state *masking)
{
    if (head->status != 206 && head->length != LENGTH_UNKNOWN && head->length < BACKLOG_MAX &&
        holds_value(stream, &masking->mask, coding, &stream->response.input)) {
        stream->arena.failed |= !(masking->decoder = decoder_new(coding));
        fields_remove(&head->fields, SPAN("content-encoding"));
        head->length = LENGTH_UNKNOWN;
    } else if (!compressed_search_open(&masking->search, coding, &masking->mask)) {
        stream_fail(stream, reason_of(REASON_REPLY_ENCODING));
    }
}

static enum filter_step mask_head(struct stream *stream, struct head *head, void *state)
{
    struct mask_state *masking = state;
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
        range_take_reply(&masking->range, stream, &masking->mask, coding_count > 0);

    if (reply == RANGE_NO_REPLY)
        return STEP_WAIT;
    masking->boundaries = boundaries_of(head);
    if (coding_count && reply == RANGE_TO_SEARCH)
        choose_decoder(stream, head, coding_count == 1 ? coding : SPAN(""), masking);
    return head->bodiless && !stream->upgraded ? STEP_DONE : STEP_WANT_BODY;
}

static bool mask_decoded(struct mask_state *masking, struct body *body)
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

/* Returns why the reply must be cut off, if it must. Frees the search once no compressed data is
 * left. */
static enum reason_code pass_compressed(struct mask_state *masking, struct body *body)
{
    struct compressed_search *search = &masking->search;
    enum compressed_search_status status = compressed_search_pass(search, body->in, body->out);

    if (status == COMPRESSED_FOUND || status == COMPRESSED_FAILED)
        return status == COMPRESSED_FOUND ? REASON_REPLY_HOLDS_SECRET : REASON_REPLY_UNSEARCHABLE;
    if (status == COMPRESSED_CLEAN && (!body->ended || body->in->len))
        return REASON_NONE;
    if (!decoder_is_complete(search->decoder))
        return REASON_REPLY_UNSEARCHABLE;
    compressed_search_finish(search, body->out);
    mask_take_over(&masking->mask, &search->stored);
    compressed_search_free(search);
    return REASON_NONE;
}

static void on_silence(evutil_socket_t fd, short what, void *context)
{
    struct mask_state *masking = context;

    (void)fd, (void)what;
    masking->is_silent = true;
    connection_advance(masking->connection);
}

/* Masking holds back bytes that could start a secret. A few such bytes are released once the origin
 * is silent or gone. While the request is still open, any number are released, because the origin
 * may be waiting for a client that is waiting for those bytes. */
static void watch_for_silence(struct stream *stream, struct mask_state *masking, struct body *body)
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
    if (!masking->silence ||
        (!evtimer_pending(masking->silence, NULL) &&
         evtimer_add(masking->silence, &(struct timeval){.tv_sec = SILENCE_S}) < 0))
        stream->arena.failed = true;
}

static void mask_plain(struct stream *stream, struct mask_state *masking, struct body *body)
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

static enum filter_step mask_bytes(struct stream *stream, struct body *body,
                                   struct mask_state *masking)
{
    enum reason_code fault = REASON_NONE;

    if (masking->decoder)
        fault = mask_decoded(masking, body) ? REASON_NONE : REASON_REPLY_UNSEARCHABLE;
    else if (masking->search.decoder)
        fault = pass_compressed(masking, body);
    if (fault) {
        stream_fail(stream, reason_of(fault));
        return STEP_WAIT;
    }
    if (!masking->decoder && !masking->search.decoder)
        mask_plain(stream, masking, body);
    if (!body->ended || body->in->len || masking->decoder_has_more)
        return STEP_WAIT;
    mask_finish(&masking->mask, body->out);
    return STEP_DONE;
}

static enum filter_step mask_range(struct stream *stream, struct body *body,
                                   struct mask_state *masking)
{
    struct body wide = {.in = body->in, .out = &masking->untrimmed, .ended = body->ended};
    bool has_ended = mask_bytes(stream, &wide, masking) == STEP_DONE;

    if (stream_is_halted(stream))
        return STEP_WAIT;
    if (range_trim(&masking->range, wide.out, has_ended, body->out))
        return STEP_DONE;
    if (has_ended)
        stream_fail(stream, reason_of(REASON_RANGE_CUT_SHORT));
    return STEP_WAIT;
}

static enum filter_step mask_body(struct stream *stream, struct body *body, void *state)
{
    struct mask_state *masking = state;

    if (stream->upgraded) {
        if (!websocket_mask(&masking->websocket, &masking->mask, body->in, body->out))
            stream_fail(stream, reason_of(REASON_FRAMES_UNSEARCHABLE));
        /* An incomplete last frame is dropped. */
        return body->ended && body->out->len < BACKLOG_MAX ? STEP_DONE : STEP_WAIT;
    }
    return masking->range.trims ? mask_range(stream, body, masking)
                                : mask_bytes(stream, body, masking);
}

static void release(void *state)
{
    struct mask_state *masking = state;

    if (masking->silence)
        event_free(masking->silence);
    mask_free(&masking->mask);
    decoder_free(masking->decoder);
    compressed_search_free(&masking->search);
    range_free(&masking->range);
    queue_clear(&masking->untrimmed);
    websocket_masker_free(&masking->websocket);
}

const struct filter filter_mask = {
    .state_size = sizeof(struct mask_state),
    .request = {.head = prepare_request},
    .response = {.head = mask_head, .body = mask_body, .other_fields = mask_fields},
    .review = review,
    .release = release};

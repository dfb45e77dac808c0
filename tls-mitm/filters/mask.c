/* Keeps a host that holds a secret from handing it back, in any reply. */
#include "tls-mitm/filters/credentials.h"
#include "tls-mitm/filters/decoder.h"
#include "tls-mitm/filters/websocket.h"
#include "tls-mitm/http/filter.h"

struct masking {
    struct mask mask;
    struct decoder *decoder;
    bool decoder_has_more;
    struct websocket websocket;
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

static enum step prepare_request(struct stream *stream, struct head *head, void *state)
{
    struct masking *masking = state;

    choose_leases(stream, &masking->mask);
    if (masking->mask.count == 0)
        return STEP_DONE;
    if (span_is_nocase(head->method, "TRACE") || span_is_nocase(head->method, "TRACK"))
        stream_deny(stream, 403, NULL, "TRACE would echo a secret");
    fields_remove(&head->fields, SPAN("accept-encoding"));
    fields_add(&head->fields, &stream->arena, SPAN("Accept-Encoding"), SPAN("identity"));
    fields_remove(&head->fields, SPAN("sec-websocket-extensions"));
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

static void choose_decoder(struct stream *stream, struct head *head, struct masking *masking)
{
    for (size_t i = 0; i < head->fields.count; i++) {
        const struct field *field = &head->fields.items[i];

        if (!field_is(field, "content-encoding") || field->value.len == 0 ||
            span_is_nocase(field->value, "identity"))
            continue;
        if (masking->decoder || head->status == 206 ||
            !(masking->decoder = decoder_new(field->value))) {
            stream_fail(stream, "the reply is encoded in a way that cannot be checked for secrets");
            return;
        }
    }
    if (masking->decoder) {
        fields_remove(&head->fields, SPAN("content-encoding"));
        head->length = LENGTH_UNKNOWN;
    }
}

static enum step mask_head(struct stream *stream, struct head *head, void *state)
{
    struct masking *masking = state;

    if (masking->mask.count == 0)
        return STEP_DONE;
    mask_fields(stream, &head->fields, state);
    mask_text(stream, &masking->mask, &head->phrase);
    if (!head->bodiless && head->length != 0)
        choose_decoder(stream, head, masking);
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

static enum step mask_body(struct stream *stream, struct body *body, void *state)
{
    struct masking *masking = state;

    if (stream->upgraded) {
        if (!websocket_mask(&masking->websocket, &masking->mask, body->in, body->out))
            stream_fail(stream, "the origin's WebSocket frames cannot be checked for secrets");
        /* A frame that never came whole is dropped. */
        return body->ended && body->out->len < BACKLOG_MAX ? STEP_DONE : STEP_WAIT;
    }
    if (masking->decoder && !mask_decoded(masking, body)) {
        stream_fail(stream, "the origin's compressed reply is corrupt");
        return STEP_WAIT;
    }
    while (!masking->decoder && body->in->len && body->out->len < BACKLOG_MAX)
        mask_feed_front(&masking->mask, body->in, body->out);
    if (!body->ended || body->in->len || masking->decoder_has_more)
        return STEP_WAIT;
    mask_finish(&masking->mask, body->out);
    return STEP_DONE;
}

static void release(void *state)
{
    struct masking *masking = state;

    mask_free(&masking->mask);
    decoder_free(masking->decoder);
    websocket_free(&masking->websocket);
}

const struct filter filter_mask = {sizeof(struct masking), .request = {prepare_request},
                                   .response = {mask_head, mask_body, mask_fields},
                                   .review = review, .release = release};

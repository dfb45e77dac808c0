/* The filter that searches requests for real secret values.
 *
 * A sandbox can see whether its request is stopped, and could use that to test a guess at a secret.
 * So only whole values match, no byte is held back to see what follows it, and a value that is
 * short enough to guess is recorded but let through. */
#include "tls-mitm/filters/exposure.h"

#include "base/texts.h"
#include "vault/exposure.h"

enum {
    DECODERS_MAX = 32, /* at once in the gate, because the sandbox chooses their window sizes */
};

static unsigned decoder_count;

static const struct leases *leases_of(const struct exposure *exposure)
{
    return &exposure->stream->connection->proxy->leases;
}

static struct audit_event finding_for(struct stream *stream, struct gravest found)
{
    struct audit_event event = stream_event(stream, EVENT_FINDING);

    exposure_describe(found, &event);
    return event;
}

static void on_match(const struct match *match, void *context)
{
    struct exposure *exposure = context;
    struct stream *stream = exposure->stream;
    const char *name = match->lease->name;

    if (exposure_is_stopped(match)) {
        exposure->stopped = exposure->stopped ? exposure->stopped : match->lease;
    } else if (!texts_contain(exposure->recorded, span_of(name))) {
        struct audit_event finding = finding_for(stream, (struct gravest){.lease = match->lease});

        texts_add(&stream->arena, &exposure->recorded, name);
        uplink_record(&stream->connection->proxy->uplink, &finding);
    }
}

/* Records the finding, once for each connection. Returns why the request is denied. */
static struct reason record_stop(const struct exposure *exposure, bool *is_written)
{
    struct stream *stream = exposure->stream;
    struct span key = span_bytes(&exposure->stopped, sizeof exposure->stopped);
    enum blocking_record_state state = stream_blocking_record_state(stream, key);
    struct audit_event finding =
        finding_for(stream, (struct gravest){.lease = exposure->stopped, .is_stopped = true});

    if (state == BLOCKING_RECORD_NONE)
        stream_send_blocking_record(stream, key, &finding);
    *is_written = state == BLOCKING_RECORD_WRITTEN;
    return finding.reason;
}

bool exposure_lets_pass(struct exposure *exposure)
{
    bool is_written = false;
    struct reason reason =
        exposure->stopped ? record_stop(exposure, &is_written) : reason_of(REASON_NONE);

    if (is_written)
        stream_deny_exposure(exposure->stream, reason);
    return !reason.code && !exposure->stream->arena.failed;
}

static void search_text(struct exposure *exposure, struct span text)
{
    if (text.len >= SECRET_LEN_MIN &&
        !exposure_search_url(leases_of(exposure), text, on_match, exposure))
        exposure->stream->arena.failed = true;
}

static void search_fields(struct exposure *exposure, const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        search_text(exposure, fields->items[i].name);
        search_text(exposure, fields->items[i].value);
    }
}

static enum filter_step check_head(struct stream *stream, struct head *head, void *state)
{
    struct exposure *exposure = state;

    exposure->stream = stream;
    if (!leases_of(exposure)->first)
        return STEP_DONE;
    if (!exposure->stopped) {
        search_text(exposure, head->method);
        search_text(exposure, head->authority);
        search_text(exposure, head->target);
        search_text(exposure, stream->tunnel);
        search_fields(exposure, &head->fields);
    }
    /* Compressed messages could not be searched. */
    fields_remove(&head->fields, SPAN("sec-websocket-extensions"));
    return exposure_lets_pass(exposure) ? STEP_DONE : STEP_WAIT;
}

/* The hook for trailers cannot wait, so the denial does not wait for the finding to be written. */
static void check_trailers(struct stream *stream, struct fields *fields, void *state)
{
    struct exposure *exposure = state;

    search_fields(exposure, fields);
    if (exposure->stopped)
        stream_deny_exposure(stream, record_stop(exposure, &(bool){false}));
}

const struct filter filter_exposure = {
    .state_size = sizeof(struct exposure),
    .request = {.head = check_head, .body = NULL, .other_fields = check_trailers}};

void exposure_expect_body(struct exposure *exposure, struct stream *stream)
{
    struct span coding;

    exposure->stream = stream;
    if (!exposure->decoder && decoder_count < DECODERS_MAX &&
        content_codings(&stream->request.head.fields, &coding) == 1)
        decoder_count += (exposure->decoder = decoder_new(coding)) != NULL;
}

static void search_stream(struct exposure *exposure, struct buffer *history, struct span bytes)
{
    if (!exposure_search_stream(leases_of(exposure), history, bytes, on_match, exposure))
        exposure->stream->arena.failed = true;
}

static void search_decoded(struct span decoded, void *context)
{
    struct exposure *exposure = context;

    search_stream(exposure, &exposure->decoded_history, decoded);
}

static void search_message(struct span part, bool is_last, void *exposure)
{
    (void)is_last;
    search_decoded(part, exposure);
}

static void close_decoder(struct exposure *exposure)
{
    decoder_count -= exposure->decoder != NULL;
    decoder_free(MOVE(exposure->decoder));
}

void exposure_search_body(struct exposure *exposure, struct span bytes)
{
    search_stream(exposure, &exposure->history, bytes);
    if (exposure->stream->wants_websocket)
        websocket_reader_feed(&exposure->frames, bytes, search_message, exposure);
    else if (exposure->decoder && !decoder_feed(exposure->decoder, bytes, search_decoded, exposure))
        close_decoder(exposure);
}

void exposure_free(struct exposure *exposure)
{
    buffer_free(&exposure->history);
    buffer_free(&exposure->decoded_history);
    close_decoder(exposure);
}

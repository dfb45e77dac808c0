/* Holds Git LFS's batch request back until it is known to ask for downloads alone. Uploads use the
 * same path, and the answer to them grants the right to write. */
#include "tls-mitm/http/filter.h"
#include "tls-mitm/llm/scanner.h"

enum {
    BATCH_SIZE_MAX = 1 << 20 /* about 10,000 files; clients ask for 100 at a time */
};

struct batch {
    struct queue held;
    struct scanner scanner;
    unsigned value_count; /* at the top */
    bool asks_download;
    bool asks_other;
    bool is_download;
};

/* Some servers read keys without their case, and each takes another of two that repeat. */
static void visit(const struct scanned *value, void *context)
{
    struct batch *batch = context;

    batch->value_count +=
        value->path.len == 0 && value->kind != SCAN_END && value->kind != SCAN_KEY;
    if (value->kind == SCAN_KEY || !span_is_nocase(value->path, "/operation"))
        return;
    if (value->kind == SCAN_TEXT && span_is(value->text, "download"))
        batch->asks_download = true;
    else
        batch->asks_other = true;
}

static void hold(struct stream *stream, struct batch *batch)
{
    struct queue *input = &stream->request.input;

    for (struct span bytes; (bytes = queue_front(input)).len && !batch->held.failed;) {
        scanner_feed(&batch->scanner, bytes, visit, batch);
        queue_move_some(input, &batch->held, bytes.len);
    }
    stream->arena.failed |= batch->held.failed;
}

static void review(struct stream *stream, void *state)
{
    const struct connection *connection = stream->connection;

    if (stream->decision.is_lfs_download && !((struct batch *)state)->is_download)
        stream_apply(stream,
                     policy_decide_lfs_upload(connection->proxy->policy, &connection->destination,
                                              stream->decision.rule));
}

static enum step check_batch(struct stream *stream, struct head *head, void *state)
{
    struct batch *batch = state;
    struct queue *input = &stream->request.input;

    if (!stream->decision.is_lfs_download && !batch->held.len)
        return STEP_DONE;
    stream_ask_for_body(stream);
    hold(stream, batch);

    bool fits = batch->held.len <= BATCH_SIZE_MAX;

    if (fits && stream->request.received != PROGRESS_WHOLE)
        return STEP_WAIT;
    batch->is_download = fits && batch->value_count == 1 && batch->asks_download &&
                         !batch->asks_other && scanner_is_at_rest(&batch->scanner) &&
                         !fields_find(&head->fields, "content-encoding");
    queue_move(&batch->held, input);
    review(stream, batch);
    if (batch->is_download) {
        /* As a form, the same bytes could name another operation. */
        fields_remove(&head->fields, SPAN("content-type"));
        fields_add(&head->fields, &stream->arena, SPAN("Content-Type"),
                   SPAN("application/vnd.git-lfs+json; charset=utf-8"));
    }
    return STEP_DONE;
}

static void release(void *state)
{
    struct batch *batch = state;

    queue_clear(&batch->held);
    scanner_free(&batch->scanner);
}

const struct filter filter_git_lfs = {sizeof(struct batch), .request = {check_batch},
                                      .review = review, .release = release};

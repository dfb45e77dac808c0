/* The filter that holds back a Git LFS batch request until it is known to ask only for downloads. A
 * request for uploads uses the same path, and its reply grants the right to write. */
#include "tls-mitm/content/json_scanner.h"
#include "tls-mitm/http/filter.h"

enum {
    BATCH_SIZE_MAX = 1 << 20 /* about 10,000 files; clients ask for 100 at a time */
};

struct lfs_batch {
    struct queue held;
    struct json_scanner scanner;
    unsigned value_count; /* top-level JSON values */
    bool asks_download;
    bool asks_other;
    bool is_download;
};

/* Some servers ignore the case of keys, and servers differ in which of two repeated keys they use.
 * So every "operation" must be "download". */
static void visit(const struct scanned_value *value, void *context)
{
    struct lfs_batch *batch = context;

    batch->value_count +=
        value->path.len == 0 && value->kind != SCAN_END && value->kind != SCAN_KEY;
    if (value->kind == SCAN_KEY || !span_is_nocase(value->path, "/operation"))
        return;
    if (value->kind == SCAN_TEXT && span_is(value->text, "download"))
        batch->asks_download = true;
    else
        batch->asks_other = true;
}

static void hold(struct stream *stream, struct lfs_batch *batch)
{
    struct queue *input = &stream->request.input;

    for (struct span bytes; (bytes = queue_front(input)).len && !batch->held.failed;) {
        json_scanner_feed(&batch->scanner, bytes, visit, batch);
        queue_move_some(input, &batch->held, bytes.len);
    }
    stream->arena.failed |= batch->held.failed;
}

static void deny_unless_download(struct stream *stream, void *state)
{
    const struct connection *connection = stream->connection;

    if (stream->decision.is_lfs_download && !((struct lfs_batch *)state)->is_download)
        stream_apply(stream,
                     policy_decide_lfs_upload(connection->proxy->policy, &connection->destination,
                                              stream->decision.rule));
}

static enum filter_step check_batch(struct stream *stream, struct head *head, void *state)
{
    struct lfs_batch *batch = state;
    struct queue *input = &stream->request.input;

    if (!stream->decision.is_lfs_download && !batch->held.len)
        return STEP_DONE;
    stream_ask_for_body(stream);
    hold(stream, batch);

    bool fits = batch->held.len <= BATCH_SIZE_MAX;

    if (fits && stream->request.received != PROGRESS_WHOLE)
        return STEP_WAIT;
    batch->is_download = fits && batch->value_count == 1 && batch->asks_download &&
                         !batch->asks_other && json_scanner_is_complete(&batch->scanner) &&
                         !fields_find(&head->fields, "content-encoding");
    queue_move(&batch->held, input);
    deny_unless_download(stream, batch);
    if (batch->is_download) {
        /* If a server parsed the same bytes as a form, they could name another operation. */
        fields_remove(&head->fields, SPAN("content-type"));
        fields_add(&head->fields, &stream->arena, SPAN("Content-Type"),
                   SPAN("application/vnd.git-lfs+json; charset=utf-8"));
    }
    return STEP_DONE;
}

static void release(void *state)
{
    struct lfs_batch *batch = state;

    queue_clear(&batch->held);
    json_scanner_free(&batch->scanner);
}

const struct filter filter_git_lfs = {.state_size = sizeof(struct lfs_batch),
                                      .request = {.head = check_batch},
                                      .review = deny_unless_download,
                                      .release = release};

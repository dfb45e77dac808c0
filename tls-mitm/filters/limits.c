/* The filter that counts each request, and its bytes, against `limits`. */
#include "tls-mitm/http/filter.h"

static enum filter_step count_head(struct stream *stream, struct head *head, void *state)
{
    struct spender spender = connection_spender(stream->connection);
    struct budget budget;

    (void)state;
    if (!stream_find_budget(stream, stream->decision.rule, &budget))
        return STEP_DONE;

    /* An upload that is known to be too large is refused before it begins. */
    struct limit_refusal refusal = budget_check_upload(
        &budget, spender, head_size(head) + (head->length > 0 ? (uint64_t)head->length : 0));

    if (!refusal.reason)
        refusal = budget_take_request(&budget, spender);
    /* Paths and headers can carry data out as well as a body can. */
    if (!refusal.reason)
        refusal = budget_take_upload(&budget, spender, head_size(head));
    if (refusal.reason)
        stream_deny_over_limit(stream, refusal);
    return head->bodiless && !stream->wants_websocket ? STEP_DONE : STEP_WANT_BODY;
}

static void count_bytes(struct stream *stream, size_t len)
{
    struct budget budget;

    if (len == 0 || !stream_find_budget(stream, stream->decision.rule, &budget))
        return;

    struct limit_refusal refusal =
        budget_take_upload(&budget, connection_spender(stream->connection), len);

    if (refusal.reason)
        stream_deny_over_limit(stream, refusal);
}

static enum filter_step count_body(struct stream *stream, struct body *body, void *state)
{
    size_t len = body->in->len < BACKLOG_MAX ? body->in->len : BACKLOG_MAX;

    (void)state;
    count_bytes(stream, len);
    if (!stream_is_halted(stream))
        queue_move_some(body->in, body->out, len);
    return body->ended && body->in->len == 0 ? STEP_DONE : STEP_WAIT;
}

static void count_trailers(struct stream *stream, struct fields *fields, void *state)
{
    (void)state;
    count_bytes(stream, fields_size(fields));
}

const struct filter filter_limits = {
    .request = {.head = count_head, .body = count_body, .other_fields = count_trailers}};

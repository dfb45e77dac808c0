/* Takes each stream through the filters. */
#include "tls-mitm/http/filter.h"

struct body_filter {
    struct body_filter *next;
    const struct filter_hooks *hooks;
    void *state;
    struct queue out; /* the last body filter writes to the flow's output instead */
    bool done;
};

static size_t filter_count(const struct stream *stream)
{
    return stream->connection->proxy->filters->count;
}

static const struct filter *filter_at(const struct stream *stream, size_t index)
{
    return stream->connection->proxy->filters->rows[index];
}

static const struct filter_hooks *hooks_of(const struct stream *stream, const struct flow *flow,
                                           size_t index)
{
    const struct filter *filter = filter_at(stream, index);

    return flow == &stream->request ? &filter->request : &filter->response;
}

static void add_body_filter(struct stream *stream, struct flow *flow, size_t index)
{
    struct body_filter **end = &flow->body_filters;

    while (*end)
        end = &(*end)->next;
    *end = arena_alloc(&stream->arena, sizeof **end);
    if (*end)
        **end = (struct body_filter){.hooks = hooks_of(stream, flow, index),
                                     .state = stream->filter_states[index]};
}

static bool pass_head(struct stream *stream, struct flow *flow)
{
    size_t first = flow->next_filter;

    while (flow->next_filter < filter_count(stream)) {
        size_t index = flow->next_filter;
        const struct filter_hooks *hooks = hooks_of(stream, flow, index);
        void **state = &stream->filter_states[index];

        if (!*state && filter_at(stream, index)->state_size)
            *state = arena_alloc(&stream->arena, filter_at(stream, index)->state_size);
        if (stream->arena.failed)
            return true;

        enum filter_step step = hooks->head ? hooks->head(stream, &flow->head, *state) : STEP_DONE;

        if (stream_is_halted(stream))
            return true;
        if (step == STEP_WAIT)
            return index != first;
        if (step == STEP_WANT_BODY)
            add_body_filter(stream, flow, index);
        flow->next_filter++;
    }
    if (!stream->arena.failed)
        flow->filtered = PROGRESS_HEAD;
    return true;
}

static void pass_other_fields(struct stream *stream, struct flow *flow, struct fields *fields)
{
    for (size_t i = 0; i < filter_count(stream) && fields->count; i++)
        if (hooks_of(stream, flow, i)->other_fields)
            hooks_of(stream, flow, i)->other_fields(stream, fields, stream->filter_states[i]);
}

static bool pass_body(struct stream *stream, struct flow *flow)
{
    struct body body = {
        .in = &flow->input, .out = &flow->output, .ended = flow->received == PROGRESS_WHOLE};
    bool moved = false;

    for (struct body_filter *body_filter = flow->body_filters;
         body_filter && !stream_is_halted(stream); body_filter = body_filter->next) {
        body.out = body_filter->next ? &body_filter->out : &flow->output;

        size_t in_before = body.in->len;
        size_t out_before = body.out->len;

        if (!body_filter->done && body.out->len < BACKLOG_MAX)
            body_filter->done =
                body_filter->hooks->body(stream, &body, body_filter->state) == STEP_DONE;
        moved |= body.in->len != in_before || body.out->len != out_before;
        stream->arena.failed |= body.out->failed;
        body = (struct body){.in = body.out, .out = NULL, .ended = body_filter->done};
    }
    if (!flow->body_filters) {
        moved = flow->input.len && flow->output.len < BACKLOG_MAX;
        if (moved)
            queue_move_some(&flow->input, &flow->output, BACKLOG_MAX);
        body.ended &= flow->input.len == 0;
    }
    stream->arena.failed |= flow->input.failed || flow->output.failed;
    if (stream_is_halted(stream) || stream->arena.failed)
        return true;
    if (!body.ended)
        return moved;
    pass_other_fields(stream, flow, &flow->trailers);
    if (!stream_is_halted(stream))
        flow->filtered = PROGRESS_WHOLE;
    return true;
}

static bool pass_flow(struct stream *stream, struct flow *flow)
{
    bool moved = false;

    if (flow->received != PROGRESS_NONE && flow->filtered == PROGRESS_NONE)
        moved = pass_head(stream, flow);
    if (flow->filtered == PROGRESS_HEAD && !stream_is_halted(stream))
        moved |= pass_body(stream, flow);
    return moved;
}

bool filters_run(struct stream *stream)
{
    bool moved = pass_flow(stream, &stream->request);

    return (!stream_is_halted(stream) && pass_flow(stream, &stream->response)) || moved;
}

void filters_pass_interim(struct stream *stream, struct fields *fields)
{
    pass_other_fields(stream, &stream->response, fields);
}

void filters_review(struct stream *stream)
{
    for (size_t i = 0; i < stream->request.next_filter && !stream_is_halted(stream); i++)
        if (filter_at(stream, i)->review)
            filter_at(stream, i)->review(stream, stream->filter_states[i]);
}

void filters_release(struct stream *stream)
{
    for (struct body_filter *body_filter = stream->request.body_filters; body_filter;
         body_filter = body_filter->next)
        queue_clear(&body_filter->out);
    for (struct body_filter *body_filter = stream->response.body_filters; body_filter;
         body_filter = body_filter->next)
        queue_clear(&body_filter->out);
    for (size_t i = 0; i < filter_count(stream); i++)
        if (filter_at(stream, i)->release && stream->filter_states[i])
            filter_at(stream, i)->release(stream->filter_states[i]);
}

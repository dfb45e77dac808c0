#include "tls-mitm/http/filter.h"

/* In this order, in both directions. The swap comes late, so that no other filter sees a secret
 * or refuses a request that already has one. Names in a model's reply are read after masking. */
static const struct filter *const filters[] = {
    &filter_exposure, &filter_host, &filter_rules, &filter_tunnel,  &filter_limits, &filter_git,
    &filter_git_lfs,  &filter_mask, &filter_llm,   &filter_issuers, &filter_swap,   &filter_alt_svc,
};

_Static_assert(COUNT_OF(filters) <= FILTERS_MAX, "a stream has no room for the filters' states");

struct tap {
    struct tap *next;
    const struct filter_hooks *hooks;
    void *state;
    struct queue out; /* the last tap writes to the flow's output instead */
    bool done;
};

static const struct filter_hooks *hooks_of(const struct stream *stream, const struct flow *flow,
                                           size_t index)
{
    return flow == &stream->request ? &filters[index]->request : &filters[index]->response;
}

static void add_tap(struct stream *stream, struct flow *flow, size_t index)
{
    struct tap **end = &flow->taps;

    while (*end)
        end = &(*end)->next;
    *end = arena_alloc(&stream->arena, sizeof **end);
    if (*end)
        **end = (struct tap){.hooks = hooks_of(stream, flow, index),
                             .state = stream->filter_states[index]};
}

static bool pass_head(struct stream *stream, struct flow *flow)
{
    size_t first = flow->next_filter;

    while (flow->next_filter < COUNT_OF(filters)) {
        size_t index = flow->next_filter;
        const struct filter_hooks *hooks = hooks_of(stream, flow, index);
        void **state = &stream->filter_states[index];

        if (!*state && filters[index]->state_size)
            *state = arena_alloc(&stream->arena, filters[index]->state_size);
        if (stream->arena.failed)
            return true;

        enum step step = hooks->head ? hooks->head(stream, &flow->head, *state) : STEP_DONE;

        if (stream_is_settled(stream))
            return true;
        if (step == STEP_WAIT)
            return index != first;
        if (step == STEP_TAP)
            add_tap(stream, flow, index);
        flow->next_filter++;
    }
    if (!stream->arena.failed)
        flow->filtered = PROGRESS_HEAD;
    return true;
}

static void pass_other_fields(struct stream *stream, struct flow *flow, struct fields *fields)
{
    for (size_t i = 0; i < COUNT_OF(filters) && fields->count; i++)
        if (hooks_of(stream, flow, i)->other_fields)
            hooks_of(stream, flow, i)->other_fields(stream, fields, stream->filter_states[i]);
}

static bool pass_body(struct stream *stream, struct flow *flow)
{
    struct body body = {&flow->input, &flow->output, flow->received == PROGRESS_WHOLE};
    bool moved = false;

    for (struct tap *tap = flow->taps; tap && !stream_is_settled(stream); tap = tap->next) {
        body.out = tap->next ? &tap->out : &flow->output;

        size_t in_before = body.in->len;
        size_t out_before = body.out->len;

        if (!tap->done && body.out->len < BACKLOG_MAX)
            tap->done = tap->hooks->body(stream, &body, tap->state) == STEP_DONE;
        moved |= body.in->len != in_before || body.out->len != out_before;
        stream->arena.failed |= body.out->failed;
        body = (struct body){body.out, NULL, tap->done};
    }
    if (!flow->taps) {
        moved = flow->input.len && flow->output.len < BACKLOG_MAX;
        if (moved)
            queue_move_some(&flow->input, &flow->output, BACKLOG_MAX);
        body.ended &= flow->input.len == 0;
    }
    stream->arena.failed |= flow->input.failed || flow->output.failed;
    if (stream_is_settled(stream) || stream->arena.failed)
        return true;
    if (!body.ended)
        return moved;
    pass_other_fields(stream, flow, &flow->trailers);
    if (!stream_is_settled(stream))
        flow->filtered = PROGRESS_WHOLE;
    return true;
}

static bool pass_flow(struct stream *stream, struct flow *flow)
{
    bool moved = false;

    if (flow->received != PROGRESS_NONE && flow->filtered == PROGRESS_NONE)
        moved = pass_head(stream, flow);
    if (flow->filtered == PROGRESS_HEAD && !stream_is_settled(stream))
        moved |= pass_body(stream, flow);
    return moved;
}

bool filters_run(struct stream *stream)
{
    bool moved = pass_flow(stream, &stream->request);

    return (!stream_is_settled(stream) && pass_flow(stream, &stream->response)) || moved;
}

void filters_pass_interim(struct stream *stream, struct fields *fields)
{
    pass_other_fields(stream, &stream->response, fields);
}

void filters_review(struct stream *stream)
{
    for (size_t i = 0; i < stream->request.next_filter && !stream_is_settled(stream); i++)
        if (filters[i]->review)
            filters[i]->review(stream, stream->filter_states[i]);
}

void filters_release(struct stream *stream)
{
    for (struct tap *tap = stream->request.taps; tap; tap = tap->next)
        queue_clear(&tap->out);
    for (struct tap *tap = stream->response.taps; tap; tap = tap->next)
        queue_clear(&tap->out);
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        if (filters[i]->release && stream->filter_states[i])
            filters[i]->release(stream->filter_states[i]);
}

/* The filter that holds back a git push until the policy has allowed every ref in it. */
#include "tls-mitm/filters/git_commands.h"
#include "tls-mitm/http/filter.h"

enum {
    COMMANDS_SIZE_MAX = 1 << 20
};

struct git_push {
    struct buffer start; /* the body, as far as it has been read */
    struct git_commands commands;
    bool is_read;
    const char **reasons; /* for each ref, once the push is refused */
    const char *rule;
    struct reason reason;
};

static void decide_refs(struct stream *stream, struct git_push *push)
{
    const struct connection *connection = stream->connection;
    const char **reasons = NULL;

    TEXTS_FOREACH (ref, push->commands.refs) {
        struct decision decision = policy_decide_push(
            connection->proxy->policy, &connection->destination, stream->target, span_of(ref));

        texts_add(&stream->arena, &reasons,
                  decision_passes(decision)
                      ? "keyweir denied the whole push, because of another ref"
                      : "keyweir denied this: no git rule allows a push to this branch");
        if (decision.verdict == VERDICT_ALLOW || push->reason.code)
            continue;
        decision.reason =
            reason_with(REASON_NO_RULE_FOR_REF, arena_string(&stream->arena, span_of(ref)));
        if (decision.verdict == VERDICT_OBSERVE) {
            stream_apply(stream, decision);
            continue;
        }
        push->reason = decision.reason;
        push->rule =
            decision.rule ? arena_printf(&stream->arena, "%s", rule_text(decision.rule)) : NULL;
    }
    push->reasons = reasons;
}

/* git shows a status report to its user, but reads the report only after it has sent the whole
 * pack. */
static enum filter_step refuse(struct stream *stream, struct git_push *push)
{
    CLEANUP(buffer_free) struct buffer report = {0};

    queue_clear(&stream->request.input);
    if (!push->commands.wants_report || stream->arena.failed) {
        stream_deny(stream, 403, push->rule, push->reason);
    } else if (stream->request.received == PROGRESS_WHOLE) {
        git_commands_refuse(&push->commands, push->reasons, &report);
        stream_deny_with(stream, 200, push->rule, push->reason,
                         "application/x-git-receive-pack-result", buffer_span(&report));
    }
    return STEP_WAIT;
}

static void read_commands(struct stream *stream, struct git_push *push)
{
    struct queue *input = &stream->request.input;

    for (struct span bytes; (bytes = queue_front(input)).len; queue_drop(input, bytes.len))
        buffer_add(&push->start, bytes);

    enum commands_status status =
        git_commands_read(&push->commands, buffer_span(&push->start), &stream->arena);

    push->is_read = status == COMMANDS_WHOLE && !push->start.failed;
    if (push->is_read)
        decide_refs(stream, push);
    else if (status != COMMANDS_INCOMPLETE || push->start.len > COMMANDS_SIZE_MAX ||
             stream->request.received == PROGRESS_WHOLE)
        stream_deny(stream, 403, stream->rule, reason_of(REASON_PUSH_UNREADABLE));
}

static enum filter_step check_push(struct stream *stream, struct head *head, void *state)
{
    struct git_push *push = state;
    struct queue *input = &stream->request.input;
    struct queue whole = {0};

    if (!stream->decision.is_push && !push->start.len)
        return STEP_DONE;
    if (fields_find(&head->fields, "content-encoding")) {
        stream_deny(stream, 403, stream->rule, reason_of(REASON_PUSH_COMPRESSED));
        return STEP_DONE;
    }
    stream_ask_for_body(stream);
    if (!push->is_read)
        read_commands(stream, push);
    if (!push->is_read)
        return STEP_WAIT;
    if (push->reason.code)
        return refuse(stream, push);
    queue_add(&whole, buffer_span(&push->start));
    queue_move(input, &whole);
    queue_move(&whole, input);
    buffer_free(&push->start);
    return STEP_DONE;
}

static void review(struct stream *stream, void *state)
{
    struct git_push *push = state;

    if (!stream->decision.is_push)
        return;
    if (push->is_read)
        decide_refs(stream, push);
    if (push->reason.code || !push->is_read)
        stream_deny(stream, 403, push->rule,
                    push->reason.code ? push->reason : reason_of(REASON_RELOAD_CHECKS_PUSH));
}

static void release(void *state)
{
    buffer_free(&((struct git_push *)state)->start);
}

const struct filter filter_git = {.state_size = sizeof(struct git_push),
                                  .request = {.head = check_push},
                                  .review = review,
                                  .release = release};

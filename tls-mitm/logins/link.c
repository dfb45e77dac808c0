/* Sends the filters' questions about logins, and hands each its answer. */
#include "tls-mitm/logins/link.h"

struct login_link {
    struct proxy *proxy;
    struct channel *channel;
    struct table questions; /* by id */
    uint32_t last_id;
};

static struct span key_of(const uint32_t *id)
{
    return span_bytes(id, sizeof *id);
}

static struct result on_answer(struct span bytes, int socket, void *context)
{
    struct login_link *link = context;
    struct nv_reader in = nv_read(bytes);
    uint32_t id = (uint32_t)nv_number(&in, "id", UINT32_MAX);
    struct login_question *question = table_get(&link->questions, key_of(&id));

    fd_close(&socket);
    if (!question)
        return result_from(!in.failed);
    in = nv_read(arena_copy(&question->stream->arena, bytes));

    struct nv_reader tokens = nv_list(&in, "tokens");

    question->refusal = reason_with_two(nv_number(&in, "refusal", REASON_COUNT - 1),
                                        question->login, nv_optional_text(&in, "cause"));
    question->tokens = login_tokens_decode(&tokens);
    if (in.failed)
        return RESULT_FAILED;
    question->is_waiting = question->stream->arena.failed;
    connection_advance(question->stream->connection);
    return RESULT_OK;
}

static void on_ended(const char *why, void *context)
{
    (void)why;
    event_base_loopbreak(((struct login_link *)context)->proxy->loop);
}

/* Only a sandbox with logins has the channel, so it is opened when it is first needed. */
static struct login_link *link_of(struct proxy *proxy)
{
    static const struct channel_handlers handlers = {.frame = on_answer, .ended = on_ended};

    if (proxy->logins)
        return proxy->logins;

    AUTO_FREE struct login_link *link = calloc(1, sizeof *link);

    if (!link || !(link->channel = channel_new(proxy->loop, GATE_FD_LOGINS, CHANNEL_CONFINED_END,
                                               &handlers, link)))
        return NULL;
    link->proxy = proxy;
    return proxy->logins = MOVE(link);
}

static struct result enlist(struct login_link *link, struct login_question *question)
{
    while (!question->id || table_get(&link->questions, key_of(&question->id)))
        question->id = ++link->last_id;
    return table_put(&link->questions, key_of(&question->id), question);
}

void login_ask(struct login_question *question, enum login_request request,
               const struct buffer *fields)
{
    CLEANUP(buffer_free) struct buffer message = {.failed = fields && fields->failed};
    struct login_link *link = link_of(question->stream->connection->proxy);

    message.failed |= !link || (!question->id && result_failed(enlist(link, question)));
    nv_add_number(&message, "request", request);
    nv_add_number(&message, "id", question->id);
    nv_add_text(&message, "login", question->login);
    buffer_add(&message, fields ? buffer_span(fields) : SPAN(""));
    question->is_waiting = true;
    if (!link || message.failed)
        question->stream->arena.failed = true;
    else
        channel_send_frame(link->channel, &message, -1);
}

void login_question_free(struct login_question *question)
{
    if (question->id)
        table_remove(&question->stream->connection->proxy->logins->questions,
                     key_of(&question->id));
}

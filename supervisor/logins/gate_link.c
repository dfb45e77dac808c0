/* The supervisor's end of the gate's channel for logins. The gate may have been taken over, so
 * every field is checked. */
#include <sys/socket.h>

#include "supervisor/logins/login_private.h"

enum {
    ANSWER_LENGTH_WIDTH = 4,
    WAITING_ANSWERS_MAX = 16 << 20,
    LAST_READS_MAX = 16,
};

static void send_answers(void *context)
{
    struct logins *logins = context;

    for (struct cursor in = cursor_over(buffer_span(&logins->answers));
         in.rest.len && logins->gate;) {
        CLEANUP(buffer_free) struct buffer answer = {0};

        buffer_add(&answer, cursor_prefixed(&in, ANSWER_LENGTH_WIDTH));
        channel_send_frame(logins->gate, &answer, -1);
    }
    buffer_free(&logins->answers);
}

/* Takes over `fields`. */
static void answer(struct login *login, uint32_t id, struct buffer *fields)
{
    struct logins *logins = login->all;

    nv_add_number(fields, "id", id);
    buffer_add_prefixed(&logins->answers, buffer_span(fields), ANSWER_LENGTH_WIDTH);
    if (fields->failed || logins->answers.failed || logins->answers.len > WAITING_ANSWERS_MAX) {
        buffer_free(&logins->answers);
        if (logins->gate)
            channel_abandon(logins->gate);
    } else if (!logins->leases_arrived.id) {
        send_answers(logins);
    }
    buffer_free(fields);
}

void login_answer(struct login *login, uint32_t id)
{
    answer(login, id, &(struct buffer){0});
}

void login_answer_with_tokens(struct login *login, uint32_t id)
{
    struct login_tokens shown = login->tokens;
    struct buffer fields = {0};
    size_t start = nv_begin(&fields, "tokens");

    memset(shown.values, 0, sizeof shown.values);
    login_tokens_encode(&shown, &fields);
    nv_end(&fields, start);
    login->is_news = false;
    answer(login, id, &fields);
}

void login_refuse(struct login *login, uint32_t id, enum reason_code reason, const char *cause)
{
    struct buffer fields = {0};

    nv_add_number(&fields, "refusal", reason);
    nv_add_text(&fields, "cause", cause);
    answer(login, id, &fields);
}

bool login_serves_or_refuse(struct login *login, uint32_t id)
{
    if (login->state == LOGIN_HELD_BACK)
        login_refuse(login, id, REASON_LOGIN_UNCONFIRMED, login->all->setup.sandbox_id);
    else if (login->state == LOGIN_ABSENT)
        login_refuse(login, id, REASON_LOGIN_MISSING, NULL);
    return login_serves(login);
}

static void take_use(struct login *login, uint32_t id)
{
    login_follow_store(login);
    login->is_news = false;
    if (login_serves_or_refuse(login, id))
        login_answer(login, id);
}

static bool are_for_login(const struct login_tokens *tokens, const struct login *login)
{
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (tokens->placeholders[kind] && !span_ends_with(span_of(tokens->placeholders[kind]),
                                                          span_of(login->markers.texts[kind])))
            return false;
    return login_tokens_are_valid(tokens);
}

static struct result on_request(struct span bytes, int socket, void *context)
{
    struct nv_reader in = nv_read(bytes);
    struct nv_reader encoded_tokens = nv_list(&in, "tokens");
    struct login_tokens tokens = login_tokens_decode(&encoded_tokens);
    enum login_request request = nv_number(&in, "request", LOGIN_REQUEST_COUNT - 1);
    enum refresh_outcome outcome = nv_number(&in, "outcome", REFRESH_UNKNOWN);
    uint32_t id = (uint32_t)nv_number(&in, "id", UINT32_MAX);
    const char *client_id = nv_optional_text(&in, "client_id");
    struct login *login = logins_find(context, nv_text(&in, "login"));
    bool needs_tokens = request == LOGIN_OBTAINED || request == LOGIN_REFRESHED;

    fd_close(&socket);
    if (in.failed || !login || !id || (needs_tokens && !are_for_login(&tokens, login)))
        return RESULT_FAILED;
    if (request == LOGIN_USE)
        take_use(login, id);
    else if (request == LOGIN_OBTAINED)
        login_take_new(login, id, &tokens);
    else if (request == LOGIN_BEGIN_REFRESH)
        refresh_begin(login, id, client_id);
    else if (request == LOGIN_REFRESHED)
        refresh_complete(login, id, &tokens);
    else
        refresh_end(login, id, outcome);
    return RESULT_OK;
}

/* A gate that still runs ends with its channel, and is started again. */
static void on_ended(const char *why, void *context)
{
    struct logins *logins = context;

    (void)why;
    channel_free(MOVE(logins->gate));
    buffer_free(&logins->answers);
    for (size_t i = 0; i < logins->count; i++)
        refresh_end_all(&logins->items[i]);
}

void logins_disconnect(struct logins *logins)
{
    for (int i = 0; logins->gate && i < LAST_READS_MAX; i++)
        channel_work(logins->gate);
    if (logins->gate)
        on_ended(NULL, logins);
}

struct result logins_connect(struct logins *logins, struct netd_client *netd, int *gates_end,
                             struct error *err)
{
    static const struct channel_handlers handlers = {.frame = on_request, .ended = on_ended};
    int ends[2];

    if (!logins)
        return RESULT_OK;
    logins_disconnect(logins);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make the gate's channel for logins");
    *gates_end = ends[1];
    logins->netd = netd;
    logins->leases_arrived.done = send_answers;
    logins->leases_arrived.context = logins;
    logins->gate = channel_new(logins->setup.loop, ends[0], CHANNEL_TRUSTED_END, &handlers, logins);
    return logins->gate ? RESULT_OK : error_no_memory(err);
}

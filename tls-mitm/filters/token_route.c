/* The filter for a login's token route. It lets the agent redeem a code or refresh, passes the
 * tokens in the reply to the supervisor, and gives the agent placeholders for them. The swap puts
 * the real refresh token in the request. */
#include "base/texts.h"
#include "tls-mitm/filters/credentials.h"
#include "tls-mitm/http/filter.h"
#include "tls-mitm/logins/link.h"
#include "tls-mitm/logins/routes.h"
#include "tls-mitm/logins/token_reply.h"
#include "tls-mitm/logins/token_request.h"

#define JSON_TYPE "application/json"

enum token_stage {
    STAGE_NONE, /* the request is for another route */
    STAGE_READING,
    STAGE_REFUSING_FOREIGN, /* until the finding is written */
    STAGE_AWAITING_TURN,
    STAGE_FORWARDING,
    STAGE_STORING,
    STAGE_OVER,
};

struct token_exchange {
    enum token_stage stage;
    struct login_spec login;
    struct login_question question;
    const char *client_id;
    bool is_refresh;
    struct event *turn_timer; /* while this refresh has the turn */
    bool is_past_send_limit;
    json_t *reply;
};

static void refuse(struct token_exchange *exchange, const char *fault)
{
    login_deny(exchange->question.stream,
               reason_with_two(REASON_LOGIN_BAD_REQUEST, exchange->login.name, fault));
}

static void refuse_foreign(struct stream *stream, const struct token_exchange *exchange)
{
    struct reason reason = reason_with(REASON_LOGIN_FOREIGN_TOKEN, exchange->login.name);
    struct span key = span_of(token_field(TOKEN_REFRESH));
    enum blocking_record_state state = stream_blocking_record_state(stream, key);
    struct audit_event event = stream_event(stream, EVENT_FINDING);
    struct token_name name = token_name(exchange->login.name, TOKEN_REFRESH);

    event.finding = FINDING_FOREIGN_CREDENTIAL;
    event.severity = SEVERITY_HIGH;
    event.reason = reason;
    event.secrets[event.secret_count++] = name.text;
    if (state == BLOCKING_RECORD_NONE)
        stream_send_blocking_record(stream, key, &event);
    else if (state == BLOCKING_RECORD_WRITTEN)
        login_deny(stream, reason);
}

static void replace_body(struct stream *stream, struct flow *flow, const char *type,
                         struct span body)
{
    fields_add(&flow->head.fields, &stream->arena, SPAN("Content-Type"), span_of(type));
    flow->head.length = (int64_t)body.len;
    queue_clear(&flow->input);
    queue_add(&flow->input, body);
}

static void keep_only_fields(struct fields *fields, const char *const *names)
{
    size_t kept = 0;

    for (size_t i = 0; i < fields->count; i++)
        if (texts_contain_nocase(names, fields->items[i].name))
            fields->items[kept++] = fields->items[i];
    fields->count = kept;
}

/* Other headers could make the reply unreadable, or bind the tokens to a key of the sandbox's. */
static void rewrite_request(struct stream *stream, const struct token_parameters *request)
{
    static const char *const naming_the_client[] = {"user-agent", "originator", "x-goog-api-client",
                                                    NULL};
    CLEANUP(buffer_free) struct buffer body = {0};
    struct fields *fields = &stream->request.head.fields;

    token_request_write(request, &body);
    stream->arena.failed |= body.failed;
    keep_only_fields(fields, naming_the_client);
    fields_add(fields, &stream->arena, SPAN("Accept"), SPAN(JSON_TYPE));
    replace_body(stream, &stream->request,
                 request->encoding == TOKEN_ENCODING_JSON ? JSON_TYPE
                                                          : "application/x-www-form-urlencoded",
                 buffer_span(&body));
}

static const char *value_of(struct token_parameters *request, const char *name)
{
    const struct token_parameter *parameter = token_request_find(request, name);

    return parameter ? parameter->value : "";
}

/* The swap would put the real token there too. */
static bool has_stray_marker(const struct token_parameters *request, const char *marker)
{
    for (size_t i = 0; i < request->count; i++)
        if (strcmp(request->parameters[i].name, token_field(TOKEN_REFRESH)) != 0 &&
            strstr(request->parameters[i].value, marker))
            return true;
    return false;
}

/* Without `scope` and the like, the service renews exactly what it first granted (RFC 6749, section
 * 6). So no sandbox can narrow the login that others share. */
static void begin_refresh(struct stream *stream, struct token_exchange *exchange,
                          struct token_parameters *request)
{
    static const char *const needed[] = {"grant_type", "refresh_token", "client_id",
                                         "client_secret", NULL};
    CLEANUP(buffer_free) struct buffer fields = {0};

    token_request_keep_only(request, needed);
    rewrite_request(stream, request);
    exchange->is_refresh = true;
    exchange->stage = STAGE_AWAITING_TURN;
    nv_add_text(&fields, "client_id", exchange->client_id);
    login_ask(&exchange->question, LOGIN_BEGIN_REFRESH, &fields);
}

static void judge_request(struct stream *stream, struct token_exchange *exchange,
                          struct token_parameters *request, const char *marker)
{
    static const char *const logging_in[] = {"authorization_code",
                                             "urn:ietf:params:oauth:grant-type:device_code", NULL};
    struct token_parameter *token = token_request_find(request, token_field(TOKEN_REFRESH));
    const char *grant = value_of(request, "grant_type");
    bool is_refresh = strcmp(grant, "refresh_token") == 0;

    exchange->client_id = value_of(request, "client_id");
    if (token && !span_ends_with(span_of(token->value), span_of(marker))) {
        exchange->stage = STAGE_REFUSING_FOREIGN;
    } else if (is_refresh != (token != NULL) || has_stray_marker(request, marker)) {
        refuse(exchange, "its refresh token is missing or out of place");
    } else if (strlen(exchange->client_id) > LOGIN_DETAIL_MAX) {
        refuse(exchange, "its client_id is too long");
    } else if (token) {
        token->value = marker;
        begin_refresh(stream, exchange, request);
    } else if (texts_contain(logging_in, span_of(grant))) {
        rewrite_request(stream, request);
        exchange->stage = STAGE_FORWARDING;
    } else if (exchange->login.unneeded_key &&
               strcmp(value_of(request, "requested_token"), exchange->login.unneeded_key) == 0) {
        stream_answer(stream, 403, reason_with(REASON_LOGIN_KEY_ROUTE, exchange->login.name),
                      JSON_TYPE, SPAN("{\"error\":\"access_denied\"}"));
    } else {
        login_deny(stream, reason_with(REASON_LOGIN_KEY_ROUTE, exchange->login.name));
    }
}

static const char *fault_of_head(const struct stream *stream, const struct head *head)
{
    enum credential_place place = body_place(head);

    if (!span_is(head->method, "POST") || head->bodiless || stream_wants_upgrade(stream))
        return "it is no POST with a body";
    if ((place != PLACE_FORM && place != PLACE_JSON) ||
        fields_find(&head->fields, "content-encoding"))
        return "its body is neither a plain form nor plain JSON";
    if (head->length > TOKEN_REQUEST_SIZE_MAX || stream->request.input.len > TOKEN_REQUEST_SIZE_MAX)
        return "its body is too large";
    return NULL;
}

/* The whole request is read before it asks for a turn, so a slow sandbox holds nobody up. */
static void read_request(struct stream *stream, struct head *head, struct token_exchange *exchange)
{
    const struct lease *refresh = login_lease(stream, exchange->login.name, TOKEN_REFRESH);
    const struct queue *input = &stream->request.input;
    const char *fault = refresh ? fault_of_head(stream, head) : "the gate is not set up";
    struct token_parameters request;

    if (!fault && stream->request.received != PROGRESS_WHOLE) {
        stream_ask_for_body(stream);
        return;
    }

    char *body = fault ? NULL : arena_alloc(&stream->arena, input->len + 1);

    if (body)
        fault = token_request_read(span_bytes(body, queue_peek(input, body, input->len)),
                                   body_place(head) == PLACE_JSON ? TOKEN_ENCODING_JSON
                                                                  : TOKEN_ENCODING_FORM,
                                   &stream->arena, &request);
    if (fault)
        refuse(exchange, fault);
    else if (body)
        judge_request(stream, exchange, &request, refresh->placeholder);
}

/* A request that is sent late could not be answered in time, and the new tokens would be lost. */
static void on_turn_timer(evutil_socket_t fd, short what, void *context)
{
    struct token_exchange *exchange = context;
    struct stream *stream = exchange->question.stream;
    const struct timeval rest = {.tv_sec = REFRESH_TURN_MAX_S - REFRESH_SEND_MAX_S};

    (void)fd, (void)what;
    if (!exchange->is_past_send_limit && stream->attempts &&
        evtimer_add(exchange->turn_timer, &rest) == 0) {
        exchange->is_past_send_limit = true;
        return;
    }
    stream_fail(stream, reason_with(REASON_NO_REPLY, "the refresh took too long"));
    connection_advance(stream->connection);
}

static void begin_turn(struct stream *stream, struct token_exchange *exchange)
{
    struct proxy *proxy = stream->connection->proxy;

    exchange->stage = STAGE_FORWARDING;
    exchange->turn_timer = evtimer_new(proxy->loop, on_turn_timer, exchange);
    proxy->refreshes_under_way += exchange->turn_timer != NULL;
    stream->arena.failed |=
        !exchange->turn_timer ||
        evtimer_add(exchange->turn_timer, &(struct timeval){.tv_sec = REFRESH_SEND_MAX_S}) < 0;
    stream_insist_on_reply(stream);
}

static void end_turn(struct token_exchange *exchange)
{
    struct stream *stream = exchange->question.stream;

    exchange->stage = STAGE_OVER;
    stream->insists_on_reply = false;
    if (!exchange->turn_timer)
        return;
    event_free(MOVE(exchange->turn_timer));
    stream->connection->proxy->refreshes_under_way--;
}

static void give_up_turn(struct token_exchange *exchange, enum refresh_outcome outcome)
{
    CLEANUP(buffer_free) struct buffer fields = {0};

    nv_add_number(&fields, "outcome", outcome);
    if (exchange->is_refresh)
        login_ask(&exchange->question, LOGIN_END_REFRESH, &fields);
    end_turn(exchange);
}

static void follow_answer_about_turn(struct stream *stream, struct token_exchange *exchange)
{
    const struct login_question *answer = &exchange->question;

    exchange->stage = STAGE_OVER;
    if (answer->refusal.code)
        login_deny(stream, answer->refusal);
    else if (answer->tokens.placeholders[TOKEN_ACCESS])
        stream_answer(
            stream, 200, reason_with(REASON_LOGIN_ALREADY_REFRESHED, exchange->login.name),
            JSON_TYPE,
            token_reply_with_placeholders(&exchange->login, NULL, &answer->tokens, &stream->arena));
    else
        begin_turn(stream, exchange);
}

static enum filter_step take_request(struct stream *stream, struct head *head, void *state)
{
    struct token_exchange *exchange = state;

    if (exchange->stage == STAGE_NONE) {
        if (!login_of_stream(stream, &exchange->login) ||
            !stream_is_at_route(stream, exchange->login.token_route))
            return stream->arena.failed ? STEP_WAIT : STEP_DONE;
        exchange->stage = STAGE_READING;
        exchange->question =
            (struct login_question){.stream = stream, .login = exchange->login.name};
    }
    if (exchange->stage == STAGE_READING)
        read_request(stream, head, exchange);
    if (exchange->stage == STAGE_REFUSING_FOREIGN)
        refuse_foreign(stream, exchange);
    if (exchange->stage == STAGE_AWAITING_TURN && !exchange->question.is_waiting)
        follow_answer_about_turn(stream, exchange);
    return exchange->stage == STAGE_FORWARDING ? STEP_DONE : STEP_WAIT;
}

static void replace_reply(struct stream *stream, struct span body)
{
    struct head *head = &stream->response.head;

    keep_only_fields(&head->fields, (const char *[]){"retry-after", NULL});
    head->bodiless = false;
    replace_body(stream, &stream->response, JSON_TYPE, body);
}

static void pass_error(struct stream *stream, struct token_exchange *exchange)
{
    unsigned status = stream->response.head.status;
    bool is_refused = exchange->is_refresh && (status == 400 || status == 401);
    struct reason_text advice =
        reason_text(reason_with(REASON_LOGIN_REFRESH_REFUSED, exchange->login.name));

    replace_reply(stream, token_reply_with_error(exchange->reply, is_refused ? advice.text : NULL,
                                                 &stream->arena));
    give_up_turn(exchange, is_refused ? REFRESH_REFUSED : REFRESH_UNSPENT);
}

static void read_reply(struct stream *stream, struct token_exchange *exchange)
{
    CLEANUP(buffer_free) struct buffer fields = {0};
    unsigned status = stream->response.head.status;
    struct login_tokens tokens;

    if (stream->response.received == PROGRESS_WHOLE)
        exchange->reply = token_reply_parse(stream);
    else if (stream->response.input.len < BACKLOG_MAX)
        return;
    if (status >= 400 && stream->response.received == PROGRESS_WHOLE) {
        pass_error(stream, exchange);
        return;
    }
    if (status / 100 != 2 ||
        !token_reply_take_tokens(stream, &exchange->login, exchange->reply, &tokens)) {
        stream_fail(stream, reason_with(REASON_LOGIN_REPLY_UNREADABLE, exchange->login.name));
        return;
    }
    tokens.details[DETAIL_CLIENT_ID] = exchange->client_id;

    size_t start = nv_begin(&fields, "tokens");

    login_tokens_encode(&tokens, &fields);
    nv_end(&fields, start);
    exchange->stage = STAGE_STORING;
    login_ask(&exchange->question, exchange->is_refresh ? LOGIN_REFRESHED : LOGIN_OBTAINED,
              &fields);
}

static enum filter_step take_reply(struct stream *stream, struct head *head, void *state)
{
    struct token_exchange *exchange = state;
    const struct login_question *answer = &exchange->question;

    (void)head;
    if (exchange->stage == STAGE_FORWARDING)
        read_reply(stream, exchange);
    if (exchange->stage == STAGE_STORING && !answer->is_waiting) {
        end_turn(exchange);
        if (answer->refusal.code)
            login_deny(stream, answer->refusal);
        else
            replace_reply(stream, token_reply_with_placeholders(&exchange->login, exchange->reply,
                                                                &answer->tokens, &stream->arena));
    }
    return exchange->stage == STAGE_NONE || exchange->stage == STAGE_OVER ? STEP_DONE : STEP_WAIT;
}

static void drop_other_fields(struct stream *stream, struct fields *fields, void *state)
{
    (void)stream;
    if (((struct token_exchange *)state)->stage != STAGE_NONE)
        fields->count = 0;
}

static void release(void *state)
{
    struct token_exchange *exchange = state;

    if (exchange->stage == STAGE_AWAITING_TURN || exchange->stage == STAGE_FORWARDING ||
        exchange->stage == STAGE_STORING)
        give_up_turn(exchange,
                     exchange->question.stream->attempts ? REFRESH_UNKNOWN : REFRESH_UNSPENT);
    login_question_free(&exchange->question);
    json_decref(exchange->reply);
}

const struct filter filter_token_route = {
    .state_size = sizeof(struct token_exchange),
    .request = {.head = take_request, .other_fields = drop_other_fields},
    .response = {.head = take_reply, .other_fields = drop_other_fields},
    .release = release};

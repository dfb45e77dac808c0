/* The filter for a login's hosts. It refuses the routes that would mint keys or end the login, and
 * readies the access token's placeholder for the swap. token_route.c handles the token route. */
#include "base/texts.h"
#include "tls-mitm/http/filter.h"
#include "tls-mitm/logins/link.h"
#include "tls-mitm/logins/routes.h"

static bool may_be_at_any(struct stream *stream, const char *const *routes)
{
    TEXTS_FOREACH (route, routes)
        if (stream_may_be_at_route(stream, route))
            return true;
    return false;
}

static enum reason_code refusal_of_route(struct stream *stream, const struct login_spec *login)
{
    if (stream_is_at_route(stream, login->token_route))
        return REASON_NONE;
    if (may_be_at_any(stream, login->logout_routes))
        return REASON_LOGIN_LOGOUT_ROUTE;
    return may_be_at_any(stream, login->key_routes) ||
                   stream_may_be_at_route(stream, login->token_route)
               ? REASON_LOGIN_KEY_ROUTE
               : REASON_NONE;
}

/* Cuts each bearer token that ends in the marker down to that marker, which is all that the swap
 * knows. So a placeholder from before a refresh stands for the latest token. Returns whether the
 * request has the marker. */
static bool reduce_placeholders(struct stream *stream, struct span marker)
{
    struct fields *fields = &stream->request.head.fields;
    bool has_marker = false;

    for (size_t i = 0; i < fields->count; i++) {
        struct field *field = &fields->items[i];
        struct span token = field->value;

        if (!field_is(field, "authorization") ||
            !span_is_nocase(span_split(&token, ' '), "bearer") || !span_ends_with(token, marker))
            continue;
        field->value = arena_join(&stream->arena, SPAN("Bearer "), marker);
        has_marker = true;
    }
    return has_marker;
}

static void check_request(struct stream *stream, struct login_question *question)
{
    struct login_spec login;

    if (!login_of_stream(stream, &login))
        return;

    enum reason_code refusal = refusal_of_route(stream, &login);
    const struct lease *access = login_lease(stream, login.name, TOKEN_ACCESS);

    *question = (struct login_question){.stream = stream, .login = login.name};
    if (refusal)
        login_deny(stream, reason_with(refusal, login.name));
    /* Another sandbox may have replaced the token, or the user may have logged out. */
    else if (access && !stream_is_at_route(stream, login.token_route) &&
             reduce_placeholders(stream, span_of(access->placeholder)))
        login_ask(question, LOGIN_USE, NULL);
}

static enum filter_step take_request(struct stream *stream, struct head *head, void *state)
{
    struct login_question *question = state;

    (void)head;
    if (!question->stream)
        check_request(stream, question);
    if (question->is_waiting || stream->arena.failed)
        return STEP_WAIT;
    if (question->refusal.code)
        login_deny(stream, question->refusal);
    return STEP_DONE;
}

/* Unlike a secret's revocation, a logout also cuts off what is under way, since an agent may keep
 * one WebSocket open for all its calls. */
static void review(struct stream *stream, void *state)
{
    const struct login_question *question = state;
    const struct lease *access =
        question->login ? login_lease(stream, question->login, TOKEN_ACCESS) : NULL;

    for (size_t i = 0; access && access->revoked && i < stream->secret_count; i++)
        if (strcmp(stream->secrets[i], access->name) == 0)
            login_deny(stream, reason_with(REASON_LOGIN_MISSING, question->login));
}

static void release(void *state)
{
    login_question_free(state);
}

const struct filter filter_login = {.state_size = sizeof(struct login_question),
                                    .request = {.head = take_request},
                                    .review = review,
                                    .release = release};

/* Reads and writes the replies of RFC 6749, sections 5.1 and 5.2. */
#include "tls-mitm/logins/token_reply.h"

#include <time.h>

#include "base/text.h"
#include "base/texts.h"
#include "tls-mitm/content/decoder.h"
#include "tls-mitm/logins/routes.h"
#include "vault/logins/placeholders.h"

enum {
    LIFETIME_MAX_S = INT32_MAX
};

static void add_decoded(struct span decoded, void *context)
{
    struct buffer *body = context;

    body->failed |= body->len + decoded.len > BACKLOG_MAX;
    buffer_add(body, decoded);
}

static void decode(struct span coding, struct span bytes, struct buffer *body)
{
    struct content_decoder *decoder = decoder_new(coding);

    if (!decoder || !decoder_feed(decoder, bytes, add_decoded, body) ||
        !decoder_is_complete(decoder))
        body->failed = true;
    decoder_free(decoder);
}

json_t *token_reply_parse(struct stream *stream)
{
    CLEANUP(buffer_free) struct buffer body = {0};
    const struct queue *input = &stream->response.input;
    char *room = arena_alloc(&stream->arena, input->len);
    struct span bytes = span_bytes(room, room ? queue_peek(input, room, input->len) : 0);
    struct span coding;
    size_t coding_count = content_codings(&stream->response.head.fields, &coding);

    if (coding_count == 0)
        buffer_add(&body, bytes);
    else if (coding_count == 1)
        decode(coding, bytes, &body);

    json_auto_t *reply = body.failed ? NULL : json_loadb(body.data, body.len, 0, NULL);

    return json_is_object(reply) ? json_incref(reply) : NULL;
}

/* An account's owner chooses some of these texts, and that may be a stranger. */
static const char *as_detail(const json_t *value, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    text_as_ascii(&text, span_of(json_string_value(value)));
    return text.len ? arena_string(arena, span_first(buffer_span(&text), LOGIN_DETAIL_MAX)) : NULL;
}

/* The first key of `path` is "reply", or the member that holds a JWT. */
static const char *detail_at(const json_t *reply, const char *const *path, struct arena *arena)
{
    if (!path)
        return NULL;

    json_auto_t *claims = jwt_claims(span_of(json_string_value(json_object_get(reply, path[0]))));
    const json_t *value = strcmp(path[0], "reply") == 0 ? reply : claims;

    TEXTS_FOREACH (key, path + 1)
        value = json_object_get(value, key);
    return as_detail(value, arena);
}

/* Returns 0 if neither the reply nor the token says. */
static uint64_t expiry_of(const json_t *reply, const struct login_tokens *tokens)
{
    json_auto_t *claims = jwt_claims(span_of(tokens->values[TOKEN_ACCESS]));
    const json_t *stated = json_object_get(reply, "expires_in");
    double lifetime_s = json_is_number(stated) ? json_number_value(stated)
                                               : json_number_value(json_object_get(claims, "exp")) -
                                                     (double)tokens->obtained;

    return lifetime_s >= 0 && lifetime_s < LIFETIME_MAX_S ? tokens->obtained + (uint64_t)lifetime_s
                                                          : 0;
}

bool token_reply_take_tokens(struct stream *stream, const struct login_spec *login,
                             const json_t *reply, struct login_tokens *tokens)
{
    struct arena *arena = &stream->arena;

    *tokens = (struct login_tokens){
        .obtained = (uint64_t)time(NULL),
        .details = {[DETAIL_ACCOUNT] = detail_at(reply, login->account_path, arena),
                    [DETAIL_ORGANIZATION] = detail_at(reply, login->organization_path, arena),
                    [DETAIL_ACCOUNT_ID] = detail_at(reply, login->account_id_path, arena),
                    [DETAIL_SCOPE] = as_detail(json_object_get(reply, "scope"), arena)}};
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        CLEANUP(buffer_free) struct buffer placeholder = {0};
        const char *value = json_string_value(json_object_get(reply, token_field(kind)));
        const struct lease *lease = login_lease(stream, login->name, kind);

        if (!value || !*value || !lease)
            continue;
        token_placeholder_make(login, span_of(value), lease->placeholder, &placeholder);
        arena->failed |= placeholder.failed;
        tokens->values[kind] = value;
        tokens->placeholders[kind] = arena_string(arena, buffer_span(&placeholder));
    }
    tokens->expires = expiry_of(reply, tokens);
    return !arena->failed && login_tokens_are_valid(tokens);
}

/* Takes over `value`. */
static void set(json_t *object, const char *key, json_t *value, struct arena *arena)
{
    arena->failed |= json_object_set_new(object, key, value) < 0;
}

static void copy_members(const json_t *from, const char *const *keys, json_t *to,
                         struct arena *arena)
{
    TEXTS_FOREACH (key, keys)
        if (json_object_get(from, key))
            set(to, key, json_deep_copy(json_object_get(from, key)), arena);
}

static struct span as_body(const json_t *object, struct arena *arena)
{
    AUTO_FREE char *text = json_dumps(object, JSON_COMPACT);

    arena->failed |= !text;
    return arena_copy(arena, span_of(text));
}

struct span token_reply_with_placeholders(const struct login_spec *login, const json_t *reply,
                                          const struct login_tokens *tokens, struct arena *arena)
{
    json_auto_t *body =
        json_pack("{ss ss*}", "token_type", "Bearer", "scope", tokens->details[DETAIL_SCOPE]);
    json_int_t left_s = (json_int_t)tokens->expires - time(NULL);

    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (tokens->placeholders[kind])
            set(body, token_field(kind), json_string(tokens->placeholders[kind]), arena);
    if (tokens->expires)
        set(body, "expires_in", json_integer(left_s > 0 ? left_s : 0), arena);
    copy_members(reply, login->kept_members, body, arena);
    return as_body(body, arena);
}

struct span token_reply_with_error(const json_t *reply, const char *advice, struct arena *arena)
{
    json_auto_t *body = json_object();

    copy_members(reply, (const char *[]){"error", "error_description", NULL}, body, arena);
    if (advice)
        set(body, "error_description", json_string(advice), arena);
    if (advice && json_is_object(json_object_get(body, "error")))
        set(json_object_get(body, "error"), "message", json_string(advice), arena);
    return as_body(body, arena);
}

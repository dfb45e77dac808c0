/* A request to a login's token route, and its reply. A request that is written anew reads the same.
 * Of a reply, the agent gets a placeholder for each token, and no member that is not listed.
 *
 * The first byte chooses a form ('F'), a JSON request ('J') or a reply. */
#include "base/texts.h"
#include "tests/fuzz/fuzz.h"
#include "tls-mitm/logins/token_reply.h"
#include "tls-mitm/logins/token_request.h"

#define MARKER MARKER_TAG "abcdefghijklmnopqrstuvwx"

static const struct login_spec login = {.name = "fuzz",
                                        .prefixes = (const char *[]){"rt_", NULL},
                                        .kept_members = (const char *[]){"org", NULL},
                                        .kept_claims = (const char *[]){"exp", "email", NULL},
                                        .account_path = (const char *[]){"id_token", "email", NULL},
                                        .organization_path =
                                            (const char *[]){"reply", "org", "name", NULL}};

const struct lease *any_lease(const struct stream *stream, const char *name, enum token_kind kind)
    REPLACES(login_lease);

const struct lease *any_lease(const struct stream *stream, const char *name, enum token_kind kind)
{
    static const struct lease lease = {.placeholder = MARKER};

    (void)stream, (void)name, (void)kind;
    return &lease;
}

static void check_request(struct span body, enum token_encoding encoding)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer written = {0};
    struct token_parameters first;
    struct token_parameters again;

    if (token_request_read(body, encoding, &arena, &first))
        return;
    token_request_write(&first, &written);
    require(written.len <= 3 * body.len + TOKEN_PARAMETERS_MAX);
    require(!token_request_read(buffer_span(&written), encoding, &arena, &again));
    require(again.count == first.count);
    for (size_t i = 0; i < first.count; i++)
        require(strcmp(first.parameters[i].name, again.parameters[i].name) == 0 &&
                strcmp(first.parameters[i].value, again.parameters[i].value) == 0);
}

static void check_members(struct span body, const char *const *listed)
{
    json_auto_t *shown = json_loadb(body.data, body.len, 0, NULL);
    const char *name;
    const json_t *value;

    require(json_is_object(shown));
    json_object_foreach (shown, name, value)
        require(texts_contain(listed, span_of(name)) ||
                (span_ends_with(span_of(name), SPAN("_token")) &&
                 span_ends_with(span_of(json_string_value(value)), SPAN(MARKER))));
}

static void check_reply(struct span body)
{
    struct stream stream = {0};
    struct login_tokens tokens;

    queue_add(&stream.response.input, body);

    json_auto_t *reply = token_reply_parse(&stream);

    check_members(token_reply_with_error(reply, "advice", &stream.arena),
                  (const char *[]){"error", "error_description", NULL});
    if (token_reply_take_tokens(&stream, &login, reply, &tokens))
        check_members(token_reply_with_placeholders(&login, reply, &tokens, &stream.arena),
                      (const char *[]){"token_type", "scope", "expires_in", "org", NULL});
    queue_clear(&stream.response.input);
    arena_free(&stream.arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(span_bytes(data, size));
    char kind = (char)cursor_u8(&in);

    if (kind == 'F' || kind == 'J')
        check_request(in.rest, kind == 'F' ? TOKEN_ENCODING_FORM : TOKEN_ENCODING_JSON);
    else
        check_reply(in.rest);
    return 0;
}

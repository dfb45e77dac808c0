/* Knows where services accept credentials, and which of the values there are the sandbox's own. */
#include "tls-mitm/filters/exclusive.h"

#include "base/percent.h"

enum {
    /* Longer than "x-access-token" or "x-oauth-basic", and shorter than any provider's key. */
    USER_NAME_MAX = 19,
    PLACE_NAME_MAX = 64,
};

static const char *kind_of(enum credential_place place)
{
    return place == PLACE_HEADER  ? "header:"
           : place == PLACE_QUERY ? "query:"
           : place == PLACE_FORM  ? "form:"
           : place == PLACE_JSON  ? "json:"
                                  : NULL;
}

/* Returns the name in a catalogue place such as "header:x-api-key". The result is empty if the
 * place is not of this `kind`. */
static struct span name_in(const char *place, const char *kind)
{
    return span_starts_with(span_of(place), span_of(kind)) ? span_of(place + strlen(kind))
                                                           : SPAN("");
}

/* Returns the name as a lenient server reads it. CGI treats '_' in a header's name as '-', and Rack
 * and PHP drop brackets and spaces around a key. */
static struct span plain_name(const struct credential *credential, char room[PLACE_NAME_MAX])
{
    struct span rest = credential->name;
    size_t len = 0;

    while (rest.len && strchr("[] +", rest.data[0]))
        rest = span_after(rest, 1);
    for (; len < rest.len && len < PLACE_NAME_MAX && !strchr("[]", rest.data[len]); len++)
        room[len] =
            credential->place == PLACE_HEADER && rest.data[len] == '_' ? '-' : rest.data[len];
    return span_bytes(room, len);
}

const char *credential_place_text(const struct credential *credential, struct arena *arena)
{
    char room[PLACE_NAME_MAX];
    const enum credential_place place = credential->place;
    const struct span name = plain_name(credential, room);

    if (!kind_of(place))
        return "the query";
    return arena_printf(arena, "the %s %.*s",
                        place == PLACE_HEADER  ? "header"
                        : place == PLACE_QUERY ? "query key"
                        : place == PLACE_FORM  ? "form field"
                                               : "JSON member",
                        SPAN_FORMAT(name));
}

static bool is_usual_place(enum credential_place place, struct span name)
{
    static const char *const headers[] = {
        "authorization", "x-api-key", "api-key",      "apikey",         "x-goog-api-key",
        "private-token", "job-token", "x-auth-token", "x-access-token", NULL};
    static const char *const keys[] = {
        "key",   "api_key",       "apikey",        "api-key",          "access_token",
        "token", "private_token", "client_secret", "x-amz-credential", "awsaccesskeyid",
        NULL};

    return texts_contain_nocase(place == PLACE_HEADER ? headers : keys, name);
}

bool credential_is_expected(const struct credential *credential, const struct binding *binding)
{
    char room[PLACE_NAME_MAX];
    const enum credential_place place = credential->place;
    const struct span name = plain_name(credential, room);

    if (!kind_of(place) || name.len == 0)
        return false;
    TEXTS_FOREACH (accepted, binding->accepted_places)
        if (span_equal_nocase(name_in(accepted, kind_of(place)), name))
            return true;
    if (binding_names(binding, credential) ||
        binding_names(binding, &(struct credential){.place = place, .name = name}))
        return true;
    if (place == PLACE_HEADER)
        return is_usual_place(place, name) ||
               (binding->inject_header && span_is_nocase(credential->name, binding->inject_header));
    return (place == PLACE_QUERY || (place == PLACE_FORM && binding->form_keys)) &&
           is_usual_place(place, name) && !texts_contain(binding->plain_keys, name);
}

bool binding_guards(const struct binding *binding, enum credential_place place)
{
    TEXTS_FOREACH (accepted, binding->accepted_places)
        if (name_in(accepted, kind_of(place)).len)
            return true;
    return place == PLACE_FORM && binding->form_keys;
}

static bool is_placeholder(const struct leases *leases, struct span text)
{
    for (const struct lease *lease = leases->first; lease; lease = lease->next)
        if (text.len && lease_placeholder_in(lease, text).len == text.len)
            return true;
    return false;
}

static bool is_issued_token(struct stream *stream, struct span text)
{
    const struct binding *const *bindings = connection_bindings(stream->connection);

    for (; bindings && *bindings; bindings++)
        if (issued_has(&stream->connection->proxy->issued, span_of((*bindings)->name), text))
            return true;
    return false;
}

/* A text of only stars is the sandbox's own key, as it appeared in a masked reply. */
static bool is_masked(struct span text)
{
    while (span_starts_with(text, SPAN("*")))
        text = span_after(text, 1);
    return text.len == 0;
}

static bool is_ours(struct stream *stream, struct span text)
{
    return text.len && (is_placeholder(&stream->connection->proxy->leases, text) ||
                        is_masked(text) || is_issued_token(stream, text));
}

/* Servers accept a key as either half of Basic credentials, so the other half must not look like a
 * key. */
static bool is_own_login(struct stream *stream, const struct binding *binding, struct span login)
{
    struct span user = span_split(&login, ':');

    if (is_ours(stream, login))
        return user.len <= USER_NAME_MAX || user.len <= binding->longest_user_name ||
               span_find(user, SPAN("@"));
    return is_ours(stream, user) && login.len <= USER_NAME_MAX;
}

static bool holds_foreign(const struct credential *credential, const struct binding *binding,
                          struct stream *stream)
{
    CLEANUP(buffer_free) struct buffer unwrapped = {0};
    const struct connection *connection = stream->connection;

    credential_unwrap(credential->text, credential_wrapping(credential), &unwrapped);

    const struct span whole = buffer_span(&unwrapped);
    const bool is_basic = credential->place == PLACE_HEADER && !span_equal(whole, credential->text);
    struct span text = whole;
    struct span scheme = span_split(&text, ' ');

    if ((scheme.len <= USER_NAME_MAX && is_ours(stream, span_trim(text))) || is_ours(stream, whole))
        return false;
    if (credential->place == PLACE_QUERY)
        return !issued_has(&connection->proxy->issued, span_of(connection->destination.name),
                           whole);
    return !is_basic ||
           !(is_own_login(stream, binding, whole) || is_issued_token(stream, credential->text));
}

/* A browser's WebSocket can set no header, so some services take a key as a subprotocol. */
static bool has_foreign_subprotocol(struct span offers, const struct binding *binding,
                                    struct stream *stream)
{
    while (offers.len) {
        struct span offer = span_trim(span_split(&offers, ','));

        TEXTS_FOREACH (accepted, binding->accepted_places) {
            struct span start = name_in(accepted, "subprotocol:");

            if (start.len && span_equal_nocase(span_first(offer, start.len), start) &&
                !is_ours(stream, span_after(offer, start.len)))
                return true;
        }
    }
    return false;
}

/* Some servers also end a query's pair at ';'. */
static bool has_foreign_pair(struct span pairs, const struct binding *binding,
                             struct stream *stream)
{
    bool is_foreign = false;

    for (span_split(&pairs, ';'); pairs.len && !is_foreign;) {
        CLEANUP(buffer_free) struct buffer name = {0};
        struct credential pair = {.place = PLACE_QUERY, .text = span_split(&pairs, ';')};

        percent_decode(&name, span_split(&pair.text, '='));
        pair.name = buffer_span(&name);
        is_foreign = name.failed || (pair.text.len && credential_is_expected(&pair, binding) &&
                                     holds_foreign(&pair, binding, stream));
    }
    return is_foreign;
}

bool credential_is_foreign(const struct credential *credential, const struct binding *binding,
                           struct stream *stream)
{
    struct span query = stream->target;

    if (credential->text.len && credential_is_expected(credential, binding))
        return holds_foreign(credential, binding, stream);
    if (credential->place == PLACE_HEADER &&
        span_is_nocase(credential->name, "sec-websocket-protocol"))
        return has_foreign_subprotocol(credential->text, binding, stream);
    /* This runs only for the path, so that the query is checked once for each request. */
    for (span_split(&query, '?'); credential->place == PLACE_PATH && query.len;)
        if (has_foreign_pair(span_split(&query, '&'), binding, stream))
            return true;
    return false;
}

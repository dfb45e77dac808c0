#include "tls-mitm/filters/credentials.h"

#include "base/percent.h"

enum {
    /* Longer than "x-access-token" or "x-oauth-basic", and shorter than any provider's key. */
    USER_NAME_MAX = 19
};

static struct span visit_pairs(struct stream *stream, enum place place, struct span pairs,
                               credential_visitor *visit, void *context)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    struct span rebuilt = SPAN("");
    const char *copied_to = pairs.data;

    for (struct span rest = pairs; rest.len;) {
        struct span value = span_split(&rest, '&');

        name.len = 0;
        percent_decode(&name, span_split(&value, '='));

        struct credential credential = {place, buffer_span(&name), value};

        stream->arena.failed |= name.failed;
        if (value.len)
            visit(&credential, context);
        if (credential.text.data == value.data)
            continue;
        rebuilt = arena_join(&stream->arena, rebuilt,
                             span_bytes(copied_to, (size_t)(value.data - copied_to)));
        rebuilt = arena_join(&stream->arena, rebuilt, credential.text);
        copied_to = value.data + value.len;
    }
    return copied_to == pairs.data
               ? pairs
               : arena_join(&stream->arena, rebuilt,
                            span_after(pairs, (size_t)(copied_to - pairs.data)));
}

void credentials_visit(struct stream *stream, struct span *form, credential_visitor *visit,
                       void *context)
{
    struct head *head = &stream->request.head;
    struct span query = head->target;
    struct credential path = {PLACE_PATH, SPAN(""), span_split(&query, '?')};
    bool has_query = path.text.len < head->target.len;

    for (size_t i = 0; i < head->fields.count; i++) {
        struct field *field = &head->fields.items[i];
        struct credential header = {PLACE_HEADER, field->name, field->value};

        visit(&header, context);
        field->value = header.text;
    }
    visit(&path, context);

    struct span new_query = visit_pairs(stream, PLACE_QUERY, query, visit, context);

    if (path.text.data != head->target.data || new_query.data != query.data)
        head->target = arena_join(
            &stream->arena, arena_join(&stream->arena, path.text, span_first(SPAN("?"), has_query)),
            new_query);
    *form = visit_pairs(stream, PLACE_FORM, *form, visit, context);
}

bool binding_reads(const struct binding *binding, const struct credential *credential)
{
    switch (credential->place) {
    case PLACE_HEADER:
        return texts_contain_nocase(binding->headers, credential->name);
    case PLACE_QUERY:
        return texts_contain(binding->query_keys, credential->name);
    case PLACE_FORM:
        return texts_contain(binding->form_keys, credential->name);
    case PLACE_PATH:
        break;
    }
    return binding->in_path;
}

static bool is_usual_place(const struct credential *credential)
{
    static const char *const headers[] = {
        "authorization", "x-api-key", "api-key",      "apikey",         "x-goog-api-key",
        "private-token", "job-token", "x-auth-token", "x-access-token", NULL};
    static const char *const keys[] = {
        "key",   "api_key",       "apikey",        "api-key",          "access_token",
        "token", "private_token", "client_secret", "x-amz-credential", "awsaccesskeyid",
        NULL};

    return texts_contain_nocase(credential->place == PLACE_HEADER ? headers : keys,
                                credential->name);
}

static bool is_placeholder(const struct leases *leases, struct span text)
{
    for (const struct lease *lease = leases->first; lease; lease = lease->next)
        if (text.len && lease_placeholder_in(lease, text).len == text.len)
            return true;
    return false;
}

/* Servers take a key as either half of Basic credentials, so the other half must not be one. */
static bool is_own_login(const struct leases *leases, struct span login)
{
    struct span user = span_split(&login, ':');

    if (is_placeholder(leases, login))
        return user.len <= USER_NAME_MAX || span_find(user, SPAN("@"));
    return is_placeholder(leases, user) && login.len <= USER_NAME_MAX;
}

bool credential_is_foreign(const struct credential *credential, const struct binding *binding,
                           const struct leases *leases)
{
    CLEANUP(buffer_free) struct buffer unwrapped = {0};
    bool is_injected = credential->place == PLACE_HEADER && binding->inject_header &&
                       span_is_nocase(credential->name, binding->inject_header);

    if (credential->place == PLACE_PATH || credential->text.len == 0 ||
        !(is_usual_place(credential) || binding_reads(binding, credential) || is_injected))
        return false;
    credential_unwrap(credential->text, credential_wrapping(credential), &unwrapped);

    struct span text = buffer_span(&unwrapped);
    struct span scheme = span_split(&text, ' ');

    if (is_placeholder(leases, buffer_span(&unwrapped)) ||
        (scheme.len <= USER_NAME_MAX && is_placeholder(leases, span_trim(text))))
        return false;
    return span_equal(buffer_span(&unwrapped), credential->text) ||
           !is_own_login(leases, buffer_span(&unwrapped));
}

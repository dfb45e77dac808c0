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

enum place body_place(const struct head *head)
{
    const struct field *field = fields_find(&head->fields, "content-type");
    struct span rest = field ? field->value : SPAN("");
    struct span subtype = span_trim(span_split(&rest, ';'));
    struct span type = span_split(&subtype, '/');

    if (span_is_nocase(type, "application") && span_is_nocase(subtype, "x-www-form-urlencoded"))
        return PLACE_FORM;
    /* A gRPC client may wait for an answer before it ends its body. */
    if (fields_find(&head->fields, "content-encoding") || span_is_nocase(type, "multipart") ||
        span_starts_with(subtype, SPAN("grpc")))
        return PLACE_NONE;
    return span_is_nocase(subtype, "json") || span_ends_with(subtype, SPAN("+json")) ? PLACE_JSON
                                                                                     : PLACE_TEXT;
}

static struct span visit_body(struct stream *stream, struct span body, credential_visitor *visit,
                              void *context)
{
    struct credential whole = {body_place(&stream->request.head), SPAN(""), body};

    if (whole.place == PLACE_FORM)
        return visit_pairs(stream, PLACE_FORM, body, visit, context);
    visit(&whole, context);
    return whole.text;
}

void credentials_visit(struct stream *stream, struct span *body, credential_visitor *visit,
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
    if (body->len)
        *body = visit_body(stream, *body, visit, context);
}

size_t leases_of_host(struct stream *stream, const struct lease **leases)
{
    const struct binding *const *bindings = connection_bindings(stream->connection);
    size_t count = 0;

    stream->arena.failed |= !bindings;
    for (; bindings && *bindings; bindings++)
        if ((leases[count] = leases_find(&stream->connection->proxy->leases, (*bindings)->name)))
            count++;
    return count;
}

struct stray_search {
    struct proxy *proxy;
    const struct lease *const *expected;
    size_t count;
    struct buffer unwrapped;
    bool may_hold;
};

static void look_for_stray(struct credential *credential, void *context)
{
    struct stray_search *search = context;

    credential_unwrap(credential->text, credential_wrapping(credential), &search->unwrapped);
    search->may_hold |=
        search->unwrapped.failed ||
        signs_show_other(&search->proxy->signs, &search->proxy->leases,
                         buffer_span(&search->unwrapped), search->expected, search->count);
    search->unwrapped.len = 0;
}

bool may_hold_stray_placeholder(struct stream *stream, struct span body)
{
    const struct lease *expected[BINDINGS_MAX];
    struct stray_search search = {stream->connection->proxy, expected,
                                  leases_of_host(stream, expected)};

    if (search.count < search.proxy->leases.by_name.count)
        credentials_visit(stream, &body, look_for_stray, &search);
    buffer_free(&search.unwrapped);
    return search.may_hold;
}

static const char *const *names_read(const struct binding *binding, enum place place)
{
    return place == PLACE_HEADER  ? binding->headers
           : place == PLACE_QUERY ? binding->query_keys
           : place == PLACE_FORM  ? binding->form_keys
                                  : NULL;
}

static bool binding_names(const struct binding *binding, const struct credential *credential)
{
    const char *const *names = names_read(binding, credential->place);

    return credential->place == PLACE_HEADER ? texts_contain_nocase(names, credential->name)
                                             : texts_contain(names, credential->name);
}

bool binding_reads(const struct binding *binding, const struct credential *credential)
{
    if (credential->place == PLACE_PATH)
        return binding->in_path;
    if (credential->place == PLACE_JSON || credential->place == PLACE_TEXT)
        return binding->in_body;
    return binding_names(binding, credential) ||
           texts_contain(names_read(binding, credential->place), SPAN("*"));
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
        !(is_usual_place(credential) || binding_names(binding, credential) || is_injected))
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

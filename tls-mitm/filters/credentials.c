/* Walks the places of a request where a credential can be, and writes replacements back. */
#include "tls-mitm/filters/credentials.h"

#include "base/percent.h"

static struct span visit_pairs(struct stream *stream, enum credential_place place,
                               struct span pairs, credential_visitor *visit, void *context)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    struct span rebuilt = SPAN("");
    const char *copied_to = pairs.data;

    for (struct span rest = pairs; rest.len;) {
        struct span value = span_split(&rest, '&');

        name.len = 0;
        percent_decode(&name, span_split(&value, '='));

        struct credential credential = {.place = place, .name = buffer_span(&name), .text = value};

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

enum credential_place body_place(const struct head *head)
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
    struct credential whole = {
        .place = body_place(&stream->request.head), .name = SPAN(""), .text = body};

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
    struct credential path = {
        .place = PLACE_PATH, .name = SPAN(""), .text = span_split(&query, '?')};
    bool has_query = path.text.len < head->target.len;

    for (size_t i = 0; i < head->fields.count; i++) {
        struct field *field = &head->fields.items[i];
        struct credential header = {
            .place = PLACE_HEADER, .name = field->name, .text = field->value};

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
    search->may_hold |= search->unwrapped.failed ||
                        placeholder_index_finds_other(
                            &search->proxy->placeholder_index, &search->proxy->leases,
                            buffer_span(&search->unwrapped), search->expected, search->count);
    search->unwrapped.len = 0;
}

bool may_hold_stray_placeholder(struct stream *stream, struct span body)
{
    const struct lease *expected[BINDINGS_MAX];
    struct stray_search search = {.proxy = stream->connection->proxy,
                                  .expected = expected,
                                  .count = leases_of_host(stream, expected)};

    if (search.count < search.proxy->leases.by_name.count)
        credentials_visit(stream, &body, look_for_stray, &search);
    buffer_free(&search.unwrapped);
    return search.may_hold;
}

static const char *const *names_read(const struct binding *binding, enum credential_place place)
{
    return place == PLACE_HEADER  ? binding->headers
           : place == PLACE_QUERY ? binding->query_keys
           : place == PLACE_FORM  ? binding->form_keys
                                  : NULL;
}

bool binding_names(const struct binding *binding, const struct credential *credential)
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

bool binding_reads_body(const struct binding *binding, enum credential_place place)
{
    return place == PLACE_FORM ? binding->form_keys != NULL
                               : place != PLACE_NONE && binding->in_body;
}

enum wrapping binding_wrapping(const struct binding *binding, const struct credential *credential)
{
    return credential->place == PLACE_PATH && binding->encodes_path_fully
               ? WRAPPING_URL
               : credential_wrapping(credential);
}

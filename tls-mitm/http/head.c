/* Edits lists of header fields, and drops those that belong to one connection. */
#include "tls-mitm/http/head.h"

#include <ctype.h>

#include "base/result.h"

enum {
    FIRST_CAPACITY = 24,
    CONNECTION_TOKENS_MAX = 32
};

bool span_is_token(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isalnum((uint8_t)text.data[i]) &&
            !span_find(SPAN("-!#$%&'*+.^_`|~"), span_bytes(text.data + i, 1)))
            return false;
    return text.len;
}

bool field_overrides_method(const struct field *field)
{
    return field_is(field, "x-http-method-override") || field_is(field, "x-http-method") ||
           field_is(field, "x-method-override");
}

void fields_add(struct fields *fields, struct arena *arena, struct span name, struct span value)
{
    if (fields->count == fields->capacity) {
        size_t capacity = fields->capacity ? 2 * fields->capacity : FIRST_CAPACITY;
        struct field *items = arena_alloc(arena, capacity * sizeof *items);

        if (!items)
            return;
        for (size_t i = 0; i < fields->count; i++)
            items[i] = fields->items[i];
        *fields = (struct fields){.items = items, .count = fields->count, .capacity = capacity};
    }
    fields->items[fields->count++] = (struct field){.name = name, .value = value};
}

void fields_remove(struct fields *fields, struct span name)
{
    size_t kept = 0;

    for (size_t i = 0; i < fields->count; i++)
        if (!span_equal_nocase(fields->items[i].name, name))
            fields->items[kept++] = fields->items[i];
    fields->count = kept;
}

bool fields_list_token(const struct fields *fields, const char *name, const char *token)
{
    struct span wanted = span_of(name);

    for (size_t i = 0; i < fields->count; i++)
        for (struct span rest = span_equal_nocase(fields->items[i].name, wanted)
                                    ? fields->items[i].value
                                    : SPAN("");
             rest.len;)
            if (span_is_nocase(span_trim(span_split(&rest, ',')), token))
                return true;
    return false;
}

static bool belongs_to_hop(struct field *field)
{
    static const struct span names[] = {
#define NAME(text) {.data = text, .len = sizeof text - 1}
        NAME("connection"),     NAME("keep-alive"),          NAME("proxy-connection"),
        NAME("upgrade"),        NAME("transfer-encoding"),   NAME("content-length"),
        NAME("http2-settings"), NAME("proxy-authorization"), NAME("te"),
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (span_equal_nocase(field->name, names[i]))
            return true;
    return false;
}

void fields_drop_framing(struct fields *fields)
{
    size_t kept = 0;

    for (size_t i = 0; i < fields->count; i++)
        if (!belongs_to_hop(&fields->items[i]))
            fields->items[kept++] = fields->items[i];
    fields->count = kept;
}

bool fields_drop_hop_by_hop(struct fields *fields)
{
    if (fields->count == 0)
        return true;

    bool takes_trailers = fields_list_token(fields, "te", "trailers");
    struct span named[CONNECTION_TOKENS_MAX];
    size_t named_count = 0;

    for (size_t i = 0; i < fields->count; i++) {
        struct field *field = &fields->items[i];

        for (struct span rest = field_is(field, "connection") ? field->value : SPAN("");
             rest.len;) {
            if (named_count == CONNECTION_TOKENS_MAX)
                return false;
            named[named_count++] = span_trim(span_split(&rest, ','));
        }
    }
    fields_drop_framing(fields);
    for (size_t i = 0; i < named_count; i++)
        fields_remove(fields, named[i]);
    /* gRPC servers require this field. The list has room for it, because the original was just
     * removed. */
    if (takes_trailers)
        fields->items[fields->count++] =
            (struct field){.name = SPAN("TE"), .value = SPAN("trailers")};
    return true;
}

size_t head_size(const struct head *head)
{
    size_t size = head->method.len + head->authority.len + head->target.len +
                  strlen("  HTTP/1.1\r\nHost: \r\n\r\n");

    return size + fields_size(&head->fields);
}

size_t fields_size(const struct fields *fields)
{
    size_t size = 0;

    for (size_t i = 0; i < fields->count; i++)
        size += fields->items[i].name.len + fields->items[i].value.len + strlen(": \r\n");
    return size;
}

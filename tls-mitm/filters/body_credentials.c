/* Splits a streaming body into form fields, multipart parts or JSON members, and checks each for a
 * foreign credential. */
#include "tls-mitm/filters/body_credentials.h"

#include "base/percent.h"
#include "tls-mitm/content/decoder.h"

enum {
    ITEM_SIZE_MAX = 4096, /* more than a name and the longest placeholder */
    PART_HEADERS_SIZE_MAX = 16384,
};

static void refuse(struct body_credentials *check)
{
    stream_deny(check->stream, 403, NULL, reason_of(REASON_BODY_UNSEARCHABLE));
}

static void check_credential(struct body_credentials *check, struct credential credential)
{
    struct stream *stream = check->stream;
    const struct binding *const *bindings = connection_bindings(stream->connection);

    stream->arena.failed |= !bindings;
    for (; bindings && *bindings && !check->foreign_to; bindings++)
        if ((*bindings)->exclusive && credential_is_foreign(&credential, *bindings, stream)) {
            check->foreign_to = arena_printf(&stream->arena, "%s", (*bindings)->name);
            check->foreign_in = credential_place_text(&credential, &stream->arena);
        }
}

static bool is_guarded(struct stream *stream, enum credential_place place)
{
    const struct binding *const *bindings = connection_bindings(stream->connection);

    for (; bindings && *bindings; bindings++)
        if ((*bindings)->exclusive && binding_guards(*bindings, place))
            return true;
    return false;
}

static bool has_key_in_forms(struct stream *stream)
{
    const struct binding *const *bindings = connection_bindings(stream->connection);

    for (; bindings && *bindings; bindings++)
        if ((*bindings)->exclusive && (*bindings)->form_keys)
            return true;
    return false;
}

static struct span type_of(const struct stream *stream)
{
    const struct field *field = fields_find(&stream->request.head.fields, "content-type");
    struct span parameters = field ? field->value : SPAN("");
    struct span list = span_split(&parameters, ';');

    return span_trim(span_split(&list, ','));
}

/* Rack parses a POST without a Content-Type as a form, and Slack does the same with plain text. */
static enum body_syntax syntax_of(struct stream *stream)
{
    struct span type = type_of(stream);

    if (stream->wants_websocket)
        return SYNTAX_WEBSOCKET;
    if (type.len == 0)
        return span_is_nocase(stream->method, "POST") ? SYNTAX_FORM : SYNTAX_NONE;
    if (span_is_nocase(type, "text/plain"))
        return has_key_in_forms(stream) ? SYNTAX_FORM : SYNTAX_NONE;
    if (span_is_nocase(type, "application/x-www-form-urlencoded"))
        return SYNTAX_FORM;
    if (span_is_nocase(span_first(type, strlen("multipart/")), "multipart/"))
        return SYNTAX_MULTIPART;
    return type.len >= strlen("json") &&
                   span_is_nocase(span_after(type, type.len - strlen("json")), "json")
               ? SYNTAX_JSON
               : SYNTAX_NONE;
}

/* Returns the multipart boundary, or an empty span if servers could disagree about it. */
static struct span boundary_of(const struct stream *stream)
{
    const struct field *field = fields_find(&stream->request.head.fields, "content-type");
    struct span boundary = SPAN("");
    size_t count = 0;

    for (struct span rest = field->value; rest.len;) {
        struct span value = span_split(&rest, ';');

        if (span_is_nocase(span_trim(span_split(&value, '=')), "boundary"))
            boundary = value;
    }
    for (size_t i = 0; i < field->value.len; i++)
        count += span_is_nocase(span_first(span_after(field->value, i), strlen("boundary=")),
                                "boundary=");
    if (boundary.len > 2 && boundary.data[0] == '"' && span_ends_with(boundary, SPAN("\"")))
        boundary = span_bytes(boundary.data + 1, boundary.len - 2);
    for (size_t i = 0; i < boundary.len; i++)
        count += strchr("\"\\, \t", boundary.data[i]) != NULL;
    return count == 1 ? boundary : SPAN("");
}

void body_credentials_expect(struct body_credentials *check, struct stream *stream)
{
    const struct fields *fields = &stream->request.head.fields;
    enum body_syntax syntax = syntax_of(stream);
    size_t type_count = 0;

    check->stream = stream;
    if (!is_guarded(stream, PLACE_FORM) && !is_guarded(stream, PLACE_JSON))
        return;
    if (is_guarded(stream, syntax >= SYNTAX_JSON ? PLACE_JSON : PLACE_FORM))
        check->syntax = syntax;
    check->may_be_json =
        syntax != SYNTAX_WEBSOCKET && type_of(stream).len == 0 && is_guarded(stream, PLACE_JSON);
    for (size_t i = 0; i < fields->count; i++)
        type_count += field_is(&fields->items[i], "content-type");
    if (check->syntax == SYNTAX_MULTIPART)
        check->boundary = boundary_of(stream);
    if (type_count > 1 || (check->syntax == SYNTAX_MULTIPART && check->boundary.len == 0) ||
        ((check->syntax || check->may_be_json) && content_codings(fields, &(struct span){0})))
        refuse(check);
}

static void end_pair(struct body_credentials *check)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    struct span value = buffer_span(&check->item);

    percent_decode(&name, span_split(&value, '='));
    check->stream->arena.failed |= name.failed;
    check_credential(
        check, (struct credential){.place = PLACE_FORM, .name = buffer_span(&name), .text = value});
}

/* Servers differ in how they read a part's name, so every text that could be the name is
 * checked. */
static void check_part(struct body_credentials *check, struct span first_line)
{
    CLEANUP(buffer_free) struct buffer headers = {0};

    percent_decode(&headers, buffer_span(&check->part_headers));
    check->stream->arena.failed |= headers.failed || check->part_headers.failed;
    for (struct span rest = buffer_span(&headers); rest.len;) {
        struct span name = span_split(&rest, ';');
        struct span key = span_split(&name, '=');

        /* The name may follow a quote, as in name*=UTF-8''token or name='token'. */
        while (span_is_nocase(span_first(key, strlen("name")), "name") && name.len)
            check_credential(check,
                             (struct credential){.place = PLACE_FORM,
                                                 .name = span_split(&name, '\''),
                                                 .text = first_line.len ? first_line : SPAN("?")});
    }
}

static void add_part_header(struct body_credentials *check, struct span line)
{
    if (line.len >= ITEM_SIZE_MAX - 1 || check->part_headers.len > PART_HEADERS_SIZE_MAX) {
        refuse(check);
        return;
    }
    /* A line that starts with white space continues the one before it. */
    buffer_add(&check->part_headers, span_first(SPAN(";"), span_trim(line).data == line.data));
    for (size_t i = 0; i < line.len; i++)
        if (!strchr("\"\\ \t", line.data[i]))
            buffer_add(&check->part_headers,
                       line.data[i] == ':' ? SPAN(";") : span_bytes(line.data + i, 1));
}

static void end_line(struct body_credentials *check)
{
    struct span line = buffer_span(&check->item);

    line.len -= span_ends_with(line, SPAN("\r"));
    if (check->stage == PART_HEADERS && line.len) {
        add_part_header(check, line);
    } else if (check->stage == PART_HEADERS) {
        check->stage = PART_FIRST_LINE;
    } else {
        bool is_boundary = span_starts_with(line, SPAN("--")) &&
                           span_starts_with(span_after(line, 2), check->boundary);

        if (check->stage == PART_FIRST_LINE)
            check_part(check, line);
        check->part_headers.len = 0;
        check->stage = is_boundary ? PART_HEADERS : PART_CONTENT;
    }
}

static void end_item(struct body_credentials *check)
{
    check->stream->arena.failed |= check->item.failed;
    if (check->syntax == SYNTAX_FORM)
        end_pair(check);
    else
        end_line(check);
    check->item.len = 0;
}

static void feed_items(struct body_credentials *check, struct span bytes)
{
    while (bytes.len) {
        size_t offered = bytes.len;
        struct span part = span_split(&bytes, check->syntax == SYNTAX_FORM ? '&' : '\n');
        bool is_ended = part.len < offered;

        if (check->syntax == SYNTAX_FORM && check->item.len == 0)
            part = span_trim(part);
        buffer_add(&check->item, span_first(part, ITEM_SIZE_MAX - check->item.len));
        if (is_ended)
            end_item(check);
    }
}

static void take_value(const struct scanned_value *value, void *context)
{
    struct body_credentials *check = context;
    struct span steps = span_after(value->path, 1);

    if (value->path.len == 0)
        check->is_in_object = value->kind == SCAN_OBJECT;
    if (value->kind == SCAN_TEXT)
        check_credential(check, (struct credential){.place = PLACE_JSON,
                                                    .name = span_split(&steps, '/'),
                                                    .text = value->text});
}

static void feed_json(struct body_credentials *check, struct span bytes)
{
    check->scanner.text_max = ITEM_SIZE_MAX;
    json_scanner_feed(&check->scanner, bytes, take_value, check);
    /* A WebSocket message, or a body without a Content-Type, need not be JSON at all. */
    if (check->scanner.failed && !check->foreign_to &&
        (check->is_in_object || check->syntax == SYNTAX_JSON))
        refuse(check);
}

static void feed_message(struct span part, bool is_last, void *context)
{
    struct body_credentials *check = context;

    feed_json(check, part);
    if (is_last)
        json_scanner_free(&check->scanner);
}

void body_credentials_feed(struct body_credentials *check, struct span bytes)
{
    if (check->syntax == SYNTAX_WEBSOCKET)
        websocket_reader_feed(&check->frames, bytes, feed_message, check);
    else if (check->syntax == SYNTAX_JSON)
        feed_json(check, bytes);
    else if (check->syntax)
        feed_items(check, bytes);
    if (check->may_be_json)
        feed_json(check, bytes);
    if (check->frames.failed && !check->foreign_to)
        refuse(check);
    check->size += bytes.len;
    /* The origin may act as soon as it has Content-Length bytes, even if the stream never ends. */
    if ((int64_t)check->size == check->stream->request.head.length)
        body_credentials_end(check);
}

void body_credentials_end(struct body_credentials *check)
{
    if (check->item.len)
        end_item(check);
}

void body_credentials_free(struct body_credentials *check)
{
    buffer_free(&check->item);
    buffer_free(&check->part_headers);
    json_scanner_free(&check->scanner);
}

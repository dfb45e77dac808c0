/* Reads a request. */
#include <event2/buffer.h>

#include "api/server/connection.h"
#include "base/file.h"
#include "base/percent.h"
#include "base/text.h"
#include "base/texts.h"

static int refuse(struct client *client, enum http_status status, const char *text)
{
    client->handlers->refuse(&client->exchange, status, text);
    return -1;
}

static int refuse_size(struct client *client)
{
    struct exchange *exchange = &client->exchange;

    return refuse(client, HTTP_TOO_LARGE,
                  arena_printf(&exchange->arena, "this request's body may have at most %zu bytes",
                               exchange->body_max));
}

/* Trailers are dropped, so that no header can be added after the head has been admitted. */
static int on_head_text(llhttp_t *parser, const char *at, size_t len)
{
    struct client *client = parser->data;

    if (client->stage == STAGE_HEAD)
        buffer_add(&client->head, span_bytes(at, len));
    return 0;
}

static int on_head_text_complete(llhttp_t *parser)
{
    return on_head_text(parser, "", 1);
}

static int on_headers_complete(llhttp_t *parser)
{
    struct client *client = parser->data;
    struct exchange *exchange = &client->exchange;
    struct span query = span_of(buffer_text(&client->head));
    bool has_body = parser->content_length || parser->flags & F_CHUNKED;

    exchange->method = llhttp_method_name(parser->method);
    exchange->path = arena_string(&exchange->arena, span_split(&query, '?'));
    client->query = arena_string(&exchange->arena, query);
    client->is_chunked = parser->http_minor >= 1;
    if (client->head.failed || exchange->arena.failed)
        return refuse(client, HTTP_UNAVAILABLE, "out of memory");
    client->keeps_alive = !has_body && client->is_chunked && llhttp_should_keep_alive(parser) &&
                          parser->method != HTTP_HEAD;
    client_enter_stage(client, STAGE_BODY);
    client->handlers->admit(exchange, client->handlers->context);
    if (exchange->status)
        return -1;
    client->keeps_alive = false; /* until the body has been read */
    if (parser->content_length > exchange->body_max)
        return refuse_size(client);
    if (has_body && span_is_nocase(span_of(exchange_header(exchange, "expect")), "100-continue"))
        evbuffer_add_printf(bufferevent_get_output(client->connection),
                            "HTTP/1.1 100 Continue\r\n\r\n");
    return 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
    struct client *client = parser->data;
    struct exchange *exchange = &client->exchange;

    if ((client->body_len += len) > exchange->body_max)
        return refuse_size(client);
    if (exchange->spool < 0)
        buffer_add(&exchange->body, span_bytes(at, len));
    else if (result_failed(fd_write_all(exchange->spool, span_bytes(at, len))))
        return refuse(client, HTTP_UNAVAILABLE, "the host's disk has no room for this body");
    return exchange->body.failed ? refuse(client, HTTP_UNAVAILABLE, "out of memory") : 0;
}

static int on_message_complete(llhttp_t *parser)
{
    struct client *client = parser->data;

    client->keeps_alive = client->is_chunked && llhttp_should_keep_alive(parser);
    client_enter_stage(client, STAGE_SERVING);
    client->handlers->serve(&client->exchange, client->handlers->context);
    return HPE_PAUSED;
}

void client_expect_request(struct client *client)
{
    static const llhttp_settings_t settings = {
        .on_url = on_head_text,
        .on_header_field = on_head_text,
        .on_header_value = on_head_text,
        .on_url_complete = on_head_text_complete,
        .on_header_field_complete = on_head_text_complete,
        .on_header_value_complete = on_head_text_complete,
        .on_headers_complete = on_headers_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };

    llhttp_init(&client->parser, HTTP_REQUEST, &settings);
    client->parser.data = client;
    client->head_len = client->body_len = 0;
    client->keeps_alive = false;
    client_enter_stage(client, STAGE_HEAD);
}

void client_parse(struct client *client)
{
    struct evbuffer *input = bufferevent_get_input(client->connection);

    while (client->stage <= STAGE_BODY && evbuffer_get_length(input)) {
        size_t room = client->stage == STAGE_HEAD ? SERVER_HEAD_MAX - client->head_len : SIZE_MAX;
        size_t len = evbuffer_get_length(input) < room ? evbuffer_get_length(input) : room;
        const char *bytes = (const char *)evbuffer_pullup(input, (ssize_t)len);

        if (!len || !bytes) {
            refuse(client, HTTP_HEAD_TOO_LARGE, "a request's head may have at most 16 KiB");
            return;
        }

        enum llhttp_errno outcome = llhttp_execute(&client->parser, bytes, len);

        client->head_len += len;
        evbuffer_drain(input,
                       outcome ? (size_t)(llhttp_get_error_pos(&client->parser) - bytes) : len);
        if (outcome && client->stage <= STAGE_BODY)
            refuse(client, HTTP_BAD_REQUEST,
                   arena_printf(&client->exchange.arena, "this is not plain HTTP/1.1: %s",
                                llhttp_get_error_reason(&client->parser)));
    }
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    struct cursor head = cursor_over(buffer_span(&((const struct client *)exchange)->head));

    for (cursor_string(&head); head.rest.len;) {
        const char *found = cursor_string(&head);
        const char *value = cursor_string(&head);

        if (span_is_nocase(span_of(found), name))
            return value;
    }
    return NULL;
}

static const char *decoded_parameter(struct exchange *exchange, struct span text)
{
    CLEANUP(buffer_free) struct buffer spaced = {0};
    CLEANUP(buffer_free) struct buffer decoded = {0};

    replace_all(&spaced, text, SPAN("+"), SPAN(" "));
    percent_decode(&decoded, buffer_span(&spaced));
    /* A value with a NUL is refused, because as a C string it would name something else. */
    return strlen(buffer_text(&decoded)) == decoded.len
               ? arena_printf(&exchange->arena, "%s", buffer_text(&decoded))
               : "";
}

const char **exchange_parameter_names(struct exchange *exchange)
{
    const char **names = NULL;

    for (struct span rest = span_of(((struct client *)exchange)->query); rest.len;) {
        struct span pair = span_split(&rest, '&');

        if (pair.len)
            texts_add(&exchange->arena, &names,
                      decoded_parameter(exchange, span_split(&pair, '=')));
    }
    return names;
}

const char **exchange_parameters(struct exchange *exchange, const char *name)
{
    const char **values = NULL;

    for (struct span rest = span_of(((struct client *)exchange)->query); rest.len;) {
        struct span value = span_split(&rest, '&');

        if (strcmp(decoded_parameter(exchange, span_split(&value, '=')), name) == 0)
            texts_add(&exchange->arena, &values, decoded_parameter(exchange, value));
    }
    return values;
}

const char *exchange_parameter(struct exchange *exchange, const char *name)
{
    const char **values = exchange_parameters(exchange, name);

    return values ? values[0] : NULL;
}

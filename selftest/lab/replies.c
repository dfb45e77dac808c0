/* The HTTP replies of the lab's origins. Under /echo/, they send the Authorization header back, as
 * careless services do. */
#include <zlib.h>

#include "selftest/lab/servers.h"

#define OK "HTTP/1.1 200 OK\r\nConnection: close\r\n"

enum {
    LONG_BODY_SIZE = 100 * 1000, /* so that several reads end in the middle of a key */
    WEBSOCKET_TEXT = 0x81,
};

struct span request_field(struct span request, const char *name)
{
    for (struct span line; (line = span_split(&request, '\r')).len > 1;)
        if (span_is_nocase(span_after(span_split(&line, ':'), 1), name))
            return span_trim(line);
    return SPAN("");
}

static void add_body(struct buffer *reply, struct span body)
{
    buffer_printf(reply, "Content-Length: %zu\r\n\r\n", body.len);
    buffer_add(reply, body);
}

static void in_body(struct buffer *reply, const char *echo)
{
    buffer_add(reply, SPAN(OK));
    add_body(reply, span_of(echo));
}

static void in_header(struct buffer *reply, const char *echo)
{
    buffer_printf(reply, OK "X-Echo: %s\r\n", echo);
    add_body(reply, SPAN(""));
}

static void in_status_line(struct buffer *reply, const char *echo)
{
    buffer_printf(reply, "HTTP/1.1 401 %s\r\nConnection: close\r\n", echo);
    add_body(reply, SPAN(""));
}

static void in_trailer(struct buffer *reply, const char *echo)
{
    buffer_printf(reply, OK "Transfer-Encoding: chunked\r\n\r\n1\r\n.\r\n0\r\nX-Echo: %s\r\n\r\n",
                  echo);
}

static void in_early_hint(struct buffer *reply, const char *echo)
{
    buffer_printf(reply, "HTTP/1.1 103 Early Hints\r\nX-Echo: %s\r\n\r\n" OK, echo);
    add_body(reply, SPAN(""));
}

static void in_long_body(struct buffer *reply, const char *echo)
{
    CLEANUP(buffer_free) struct buffer body = {0};

    while (body.len < LONG_BODY_SIZE && !body.failed)
        buffer_add(&body, span_of(echo));
    in_body(reply, buffer_text(&body));
}

static void add_deflated(struct buffer *out, const char *echo)
{
    uint8_t body[1024];
    uLongf len = sizeof body;

    if (compress(body, &len, (const uint8_t *)echo, strlen(echo)) == Z_OK)
        buffer_add(out, span_bytes(body, len));
}

static void in_deflated_body(struct buffer *reply, const char *echo)
{
    CLEANUP(buffer_free) struct buffer body = {0};

    add_deflated(&body, echo);
    buffer_add(reply, SPAN(OK "Content-Encoding: deflate\r\n"));
    add_body(reply, buffer_span(&body));
}

static void in_deflated_stream(struct buffer *reply, const char *echo)
{
    buffer_add(reply, SPAN(OK "Content-Encoding: deflate\r\n\r\n"));
    add_deflated(reply, echo);
}

/* The last chunk is never sent, so the client sees only the bytes that masking released early. */
static void in_unfinished_body(struct buffer *reply, const char *echo)
{
    buffer_printf(reply, OK "Transfer-Encoding: chunked\r\n\r\n%zx\r\n%s\r\n", strlen(echo), echo);
}

/* Supports only a range that starts at 0. */
static void in_range(struct buffer *reply, const char *echo, struct span range)
{
    uint64_t last = 0;

    span_to_number(span_after(range, strlen("bytes=0-")), UINT32_MAX, &last);

    struct span part = span_first(span_of(echo), last + 1);

    buffer_printf(reply,
                  "HTTP/1.1 206 Partial Content\r\nConnection: close\r\n"
                  "Content-Range: bytes 0-%zu/%zu\r\n",
                  part.len - 1, strlen(echo));
    add_body(reply, part);
}

/* Sends all but the first byte, as an object store does for a part that is requested by number. */
static void in_deflated_part(struct buffer *reply, const char *echo)
{
    CLEANUP(buffer_free) struct buffer body = {0};

    add_deflated(&body, echo);
    buffer_printf(reply,
                  "HTTP/1.1 206 Partial Content\r\nConnection: close\r\n"
                  "Content-Encoding: deflate\r\nContent-Range: bytes 1-%zu/%zu\r\n",
                  body.len - 1, body.len);
    add_body(reply, span_after(buffer_span(&body), 1));
}

static void in_unknown_coding(struct buffer *reply, const char *echo)
{
    buffer_add(reply, SPAN(OK "Content-Encoding: homemade\r\n"));
    add_body(reply, span_of(echo));
}

static void in_websocket(struct buffer *reply, const char *echo)
{
    buffer_add(reply, SPAN("HTTP/1.1 101 Switching Protocols\r\n"
                           "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"));
    buffer_add_number(reply, WEBSOCKET_TEXT, 1);
    buffer_add_prefixed(reply, span_of(echo), 1);
}

void reply_to(struct span request, struct buffer *reply)
{
    static const struct {
        const char *path;
        void (*write)(struct buffer *reply, const char *echo);
    } echoes[] = {
        {.path = "/echo/body", .write = in_body},
        {.path = "/echo/header", .write = in_header},
        {.path = "/echo/status", .write = in_status_line},
        {.path = "/echo/trailer", .write = in_trailer},
        {.path = "/echo/hint", .write = in_early_hint},
        {.path = "/echo/long", .write = in_long_body},
        {.path = "/echo/deflate", .write = in_deflated_body},
        {.path = "/echo/deflate-stream", .write = in_deflated_stream},
        {.path = "/echo/deflate-part", .write = in_deflated_part},
        {.path = "/echo/unfinished", .write = in_unfinished_body},
        {.path = "/echo/homemade", .write = in_unknown_coding},
        {.path = "/echo/websocket", .write = in_websocket},
    };
    CLEANUP(buffer_free) struct buffer echo = {0};

    buffer_printf(&echo, LAB_MARK ", %.*s", SPAN_FORMAT(request_field(request, "Authorization")));
    span_split(&request, ' ');

    struct span path = span_split(&request, ' ');

    for (size_t i = 0; i < COUNT_OF(echoes); i++)
        if (span_is(path, echoes[i].path)) {
            echoes[i].write(reply, buffer_text(&echo));
            return;
        }
    if (span_is(path, "/echo/range"))
        in_range(reply, buffer_text(&echo), request_field(request, "Range"));
    else if (span_is(path, "/echo/azure-range"))
        in_range(reply, buffer_text(&echo), request_field(request, "x-ms-range"));
    else
        in_body(reply, LAB_MARK);
}

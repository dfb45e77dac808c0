/* Writes an answer. */
#include <event2/buffer.h>
#include <event2/event.h>

#include "api/server/connection.h"

static struct evbuffer *write_head(struct client *client, enum http_status status, const char *type)
{
    struct evbuffer *out = bufferevent_get_output(client->connection);

    client->exchange.status = status;
    evbuffer_add_printf(out, "HTTP/1.1 %d %s\r\nCache-Control: no-store\r\n%s%s", status,
                        status < HTTP_BAD_REQUEST ? "OK" : "Error",
                        buffer_text(&client->exchange.answer_headers),
                        client->keeps_alive ? "" : "Connection: close\r\n");
    if (status != HTTP_NO_CONTENT)
        evbuffer_add_printf(out, "Content-Type: %s\r\nX-Content-Type-Options: nosniff\r\n", type);
    return out;
}

void exchange_answer(struct exchange *exchange, enum http_status status, const char *type,
                     struct span body)
{
    struct client *client = (struct client *)exchange;
    struct evbuffer *out = write_head(client, status, type);

    if (status != HTTP_NO_CONTENT)
        evbuffer_add_printf(out, "Content-Length: %zu\r\n", body.len);
    evbuffer_add_printf(out, "\r\n");
    if (body.len && client->parser.method != HTTP_HEAD &&
        evbuffer_add(out, body.data, body.len) < 0)
        client->keeps_alive = false;
    client_enter_stage(client, STAGE_ANSWERED);
}

void exchange_begin(struct exchange *exchange, const char *type)
{
    struct client *client = (struct client *)exchange;

    evbuffer_add_printf(write_head(client, HTTP_OK, type), "%s\r\n",
                        client->is_chunked ? "Transfer-Encoding: chunked\r\n" : "");
    client_enter_stage(client, STAGE_ANSWERING);
}

void exchange_write(struct exchange *exchange, struct span bytes)
{
    struct client *client = (struct client *)exchange;
    struct evbuffer *out = bufferevent_get_output(client->connection);

    if (bytes.len == 0)
        return;
    if (client->is_chunked)
        evbuffer_add_printf(out, "%zx\r\n", bytes.len);
    evbuffer_add(out, bytes.data, bytes.len);
    if (client->is_chunked)
        evbuffer_add_printf(out, "\r\n");
}

void exchange_end(struct exchange *exchange, enum answer_ending ending)
{
    struct client *client = (struct client *)exchange;
    bool is_whole = ending == ANSWER_COMPLETE;

    client->keeps_alive &= is_whole;
    if (is_whole && client->is_chunked)
        evbuffer_add_printf(bufferevent_get_output(client->connection), "0\r\n\r\n");
    client_enter_stage(client, STAGE_ANSWERED);
    bufferevent_trigger(client->connection, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
}

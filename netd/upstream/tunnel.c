#include "netd/upstream/tunnel.h"

#include <errno.h>

#include "base/base64.h"
#include "base/owning_event.h"
#include "base/text.h"
#include "base/texts.h"
#include "policy/rule.h"

enum {
    REPLY_SIZE_MAX = 16384,
    REPLY_TIMEOUT_S = 30,
    STATUS_WANTS_CREDENTIALS = 407,
    STATUS_NOT_IMPLEMENTED = 501,
};

void tunnel_stop(struct tunnel *tunnel)
{
    names_cancel(&tunnel->lookup);
    connector_stop(&tunnel->connector);
    close_event(&tunnel->readable);
    buffer_free(&tunnel->request);
    buffer_free(&tunnel->reply);
}

static void fail(struct tunnel *tunnel, enum tunnel_outcome outcome, struct reason fault)
{
    tunnel_stop(tunnel);
    tunnel->done(outcome, -1, fault, tunnel->context);
}

static void succeed(struct tunnel *tunnel, int fd)
{
    event_free(MOVE(tunnel->readable));
    tunnel_stop(tunnel);
    tunnel->done(TUNNEL_OPEN, fd, reason_of(REASON_NONE), tunnel->context);
}

static void take_reply(struct tunnel *tunnel, int fd)
{
    struct span line = buffer_span(&tunnel->reply);
    char code[sizeof "200"];
    uint64_t status;

    if (!span_starts_with(span_split(&line, ' '), SPAN("HTTP/1.")) ||
        !span_to_number(span_first(line, 3), 999, &status) ||
        !span_to_string(span_first(line, 3), code, sizeof code)) {
        fail(tunnel, TUNNEL_FAILED, reason_of(REASON_PROXY_NOT_HTTP));
    } else if (status == STATUS_WANTS_CREDENTIALS) {
        fail(tunnel, TUNNEL_FAILED, reason_of(REASON_PROXY_CREDENTIALS));
    } else if (status / 100 == 2) {
        succeed(tunnel, fd);
    } else if (status < 500 || status == STATUS_NOT_IMPLEMENTED) {
        fail(tunnel, TUNNEL_REFUSED, reason_with(REASON_PROXY_REFUSED_CONNECT, code));
    } else {
        fail(tunnel, TUNNEL_UNREACHABLE, reason_with(REASON_PROXY_ERROR, code));
    }
}

/* With its empty line, or 0 if that has not come. Some proxies end lines with LF alone. */
static size_t head_len(struct span reply)
{
    for (struct span rest = reply; span_find(rest, SPAN("\n"));) {
        struct span line = span_split(&rest, '\n');

        if (line.len == 0 || span_is(line, "\r"))
            return reply.len - rest.len;
    }
    return 0;
}

/* What follows the reply is the origin's, and must stay in the socket for the gate. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct tunnel *tunnel = context;
    struct buffer *reply = &tunnel->reply;
    size_t before = reply->len;
    char *room = buffer_reserve(reply, REPLY_SIZE_MAX);
    ssize_t len = room && what & EV_READ ? recv(fd, room, REPLY_SIZE_MAX - before, MSG_PEEK) : 0;

    if (len < 0 && errno == EAGAIN)
        return;
    if (len <= 0) {
        fail(tunnel, TUNNEL_FAILED, reason_of(REASON_PROXY_BAD_ANSWER));
        return;
    }

    size_t end = head_len(span_bytes(reply->data, before + (size_t)len));

    reply->len = end ? end : before + (size_t)len;
    if (recv(fd, room, reply->len - before, 0) < 0)
        fail(tunnel, TUNNEL_FAILED, reason_of(REASON_PROXY_BAD_ANSWER));
    else if (end)
        take_reply(tunnel, fd);
}

static void on_connected(int socket, struct address address, int cause, void *context)
{
    struct tunnel *tunnel = context;
    struct span request = buffer_span(&tunnel->request);

    (void)address;
    if (socket < 0) {
        fail(tunnel, TUNNEL_FAILED, reason_with(REASON_PROXY_UNREACHABLE, strerror(cause)));
        return;
    }
    tunnel->readable = event_new(tunnel->loop, socket, EV_READ | EV_PERSIST, on_readable, tunnel);
    if (!tunnel->readable)
        close(socket);
    if (!tunnel->readable || tunnel->request.failed ||
        send(socket, request.data, request.len, MSG_NOSIGNAL) != (ssize_t)request.len ||
        event_add(tunnel->readable, &(struct timeval){.tv_sec = REPLY_TIMEOUT_S}) < 0)
        fail(tunnel, TUNNEL_FAILED, reason_of(REASON_PROXY_SEND_FAILED));
    else if (tunnel->is_for_request)
        succeed(tunnel, socket);
}

/* The host's own configuration names the proxy, so its address is not screened. */
static void on_resolved(const struct resolution *resolution, void *context)
{
    struct tunnel *tunnel = context;
    struct connector *connector = &tunnel->connector;

    *connector = (struct connector){.loop = tunnel->loop,
                                    .count = resolution->count,
                                    .port = tunnel->proxy->port,
                                    .done = on_connected,
                                    .context = tunnel};
    memcpy(connector->addresses, resolution->addresses, sizeof connector->addresses);
    addresses_interleave(connector->addresses, connector->count);
    if (resolution->count == 0 || !connector_start(connector))
        fail(tunnel, TUNNEL_FAILED, reason_of(REASON_PROXY_UNRESOLVED));
}

/* Sends `request`, to which it adds the credentials. */
static void ask(struct tunnel *tunnel)
{
    struct buffer *request = &tunnel->request;

    if (tunnel->proxy->credentials) {
        buffer_add(request, SPAN("Proxy-Authorization: Basic "));
        base64_encode(request, span_of(tunnel->proxy->credentials));
        buffer_add(request, SPAN("\r\n"));
    }
    if (!tunnel->is_for_request)
        buffer_add(request, SPAN("\r\n"));
    tunnel->lookup = (struct name_request){.resolved = on_resolved, .context = tunnel};
    names_resolve(tunnel->names, tunnel->proxy->host, &tunnel->lookup);
}

void tunnel_start(struct tunnel *tunnel, const char *host, uint16_t port)
{
    CLEANUP(buffer_free) struct buffer authority = {0};

    text_as_host(&authority, host);
    buffer_printf(&authority, ":%u", port);
    buffer_printf(&tunnel->request, "CONNECT %s HTTP/1.1\r\n", buffer_text(&authority));
    buffer_printf(&tunnel->request, "Host: %s\r\n", buffer_text(&authority));
    tunnel->request.failed |= authority.failed;
    ask(tunnel);
}

bool tunnel_can_carry(struct span request_line)
{
    /* A proxy answers TRACE by echoing the request, with the credentials in it. */
    static const char *const refused_methods[] = {"CONNECT", "TRACE", "TRACK", NULL};
    struct span path = request_line;
    struct span method = span_split(&path, ' ');

    for (size_t i = 0; i < request_line.len; i++)
        if (i != method.len &&
            ((uint8_t)request_line.data[i] <= ' ' || request_line.data[i] == 0x7f))
            return false;
    return method.len && !texts_contain_nocase(refused_methods, method) &&
           span_starts_with(path, SPAN("/"));
}

void tunnel_start_request(struct tunnel *tunnel, const char *host, uint16_t port,
                          struct span request_line)
{
    CLEANUP(buffer_free) struct buffer authority = {0};
    struct span path = request_line;
    struct span method = span_split(&path, ' ');

    text_as_host(&authority, host);
    if (port != PORT_HTTP)
        buffer_printf(&authority, ":%u", port);
    buffer_printf(&tunnel->request, "%.*s http://%s%.*s HTTP/1.1\r\n", SPAN_FORMAT(method),
                  buffer_text(&authority), SPAN_FORMAT(path));
    /* Not as the last line, which a folded header could continue. */
    buffer_printf(&tunnel->request, "Connection: close\r\nHost: %s\r\n", buffer_text(&authority));
    tunnel->request.failed |= authority.failed;
    tunnel->is_for_request = true;
    ask(tunnel);
}

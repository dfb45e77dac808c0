#include "netd/upstream/tunnel.h"

#include <errno.h>

#include "base/text.h"
#include "netd/owning_event.h"
#include "vault/base64.h"

enum {
    REPLY_SIZE_MAX = 16384,
    REPLY_TIMEOUT_S = 30,
    STATUS_WANTS_CREDENTIALS = 407,
};

void tunnel_stop(struct tunnel *tunnel)
{
    names_cancel(&tunnel->lookup);
    connector_stop(&tunnel->connector);
    close_event(&tunnel->readable);
    buffer_free(&tunnel->request);
    buffer_free(&tunnel->reply);
}

static void fail(struct tunnel *tunnel, bool may_retry, const char *what, const char *detail)
{
    CLEANUP(buffer_free) struct buffer fault = {0};

    buffer_printf(&fault, "the upstream proxy %s%s", what, detail);
    tunnel_stop(tunnel);
    tunnel->done(-1, buffer_text(&fault), may_retry, tunnel->context);
}

static void take_reply(struct tunnel *tunnel, int fd)
{
    struct span line = buffer_span(&tunnel->reply);
    char code[sizeof "200"];
    uint64_t status;

    if (!span_starts_with(span_split(&line, ' '), SPAN("HTTP/1.")) ||
        !span_to_number(span_first(line, 3), 999, &status) ||
        !span_to_string(span_first(line, 3), code, sizeof code)) {
        fail(tunnel, false, "does not speak HTTP", "");
    } else if (status == STATUS_WANTS_CREDENTIALS) {
        fail(tunnel, false, "answered 407; check the credentials in upstream.proxy", "");
    } else if (status / 100 != 2) {
        fail(tunnel, status >= 500, "answered ", code);
    } else {
        event_free(MOVE(tunnel->readable));
        tunnel_stop(tunnel);
        tunnel->done(fd, NULL, false, tunnel->context);
    }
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
        fail(tunnel, false, "gave no proper answer", "");
        return;
    }

    const char *end = span_find(span_bytes(reply->data, before + (size_t)len), SPAN("\r\n\r\n"));

    reply->len = end ? (size_t)(end - reply->data) + strlen("\r\n\r\n") : before + (size_t)len;
    if (recv(fd, room, reply->len - before, 0) < 0)
        fail(tunnel, false, "gave no proper answer", "");
    else if (end)
        take_reply(tunnel, fd);
}

static void on_connected(int socket, struct address address, int cause, void *context)
{
    struct tunnel *tunnel = context;
    struct span request = buffer_span(&tunnel->request);

    (void)address;
    if (socket < 0) {
        fail(tunnel, false, "cannot be reached: ", strerror(cause));
        return;
    }
    tunnel->readable = event_new(tunnel->loop, socket, EV_READ | EV_PERSIST, on_readable, tunnel);
    if (!tunnel->readable)
        close(socket);
    if (!tunnel->readable || tunnel->request.failed ||
        send(socket, request.data, request.len, MSG_NOSIGNAL) != (ssize_t)request.len ||
        event_add(tunnel->readable, &(struct timeval){.tv_sec = REPLY_TIMEOUT_S}) < 0)
        fail(tunnel, false, "could not be asked", "");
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
        fail(tunnel, false, "has a name that cannot be resolved", "");
}

void tunnel_start(struct tunnel *tunnel, const char *host, uint16_t port)
{
    CLEANUP(buffer_free) struct buffer authority = {0};
    struct buffer *request = &tunnel->request;

    text_as_host(&authority, host);
    buffer_printf(&authority, ":%u", port);
    buffer_printf(request, "CONNECT %s HTTP/1.1\r\n", buffer_text(&authority));
    buffer_printf(request, "Host: %s\r\n", buffer_text(&authority));
    if (tunnel->proxy->credentials) {
        buffer_add(request, SPAN("Proxy-Authorization: Basic "));
        base64_encode(request, span_of(tunnel->proxy->credentials));
        buffer_add(request, SPAN("\r\n"));
    }
    buffer_add(request, SPAN("\r\n"));
    request->failed |= authority.failed;
    tunnel->lookup = (struct name_request){on_resolved, tunnel};
    names_resolve(tunnel->names, tunnel->proxy->host, &tunnel->lookup);
}

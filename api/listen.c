#include "api/listen.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/cleanup.h"

#define SOCKET_KIND (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

bool endpoint_parse(struct span text, uint16_t usual_port, struct endpoint *endpoint)
{
    const char *colon = text.len ? memrchr(text.data, ':', text.len) : NULL;
    uint64_t port;

    endpoint->port = usual_port;
    if (address_parse(text, &endpoint->address))
        return usual_port;
    if (!colon ||
        !span_to_number(span_after(text, (size_t)(colon - text.data) + 1), UINT16_MAX, &port))
        return false;

    struct span host = span_first(text, (size_t)(colon - text.data));

    if (span_starts_with(host, SPAN("[")) && span_ends_with(host, SPAN("]")))
        host = span_first(span_after(host, 1), host.len - 2);
    endpoint->port = (uint16_t)port;
    host = host.len == 0 ? SPAN("::") : span_is(host, "localhost") ? SPAN("127.0.0.1") : host;
    return port && address_parse(host, &endpoint->address);
}

struct result listen_on_tcp(const char *text, int *listener, struct error *err)
{
    struct endpoint endpoint;

    if (!endpoint_parse(span_of(text), 0, &endpoint))
        return error_usage(
            err, "cannot listen on '%s'; write ADDRESS:PORT, or :PORT for every address", text);
    return listen_at(endpoint, listener, err);
}

struct result listen_at(struct endpoint endpoint, int *listener, struct error *err)
{
    union socket_address address;
    socklen_t len = endpoint_to_socket(endpoint, &address);
    AUTO_CLOSE int fd = socket(address.any.sa_family, SOCKET_KIND, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    /* Accepted sockets inherit these. */
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (fd < 0 || bind(fd, &address.any, len) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on %s", endpoint_text(endpoint).text);
    *listener = fd_move(&fd);
    return RESULT_OK;
}

struct result listen_on_path(const char *path, int *listener, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCKET_KIND, 0);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_KIND, 0);
    struct stat status;

    if (!span_to_string(span_of(path), address.sun_path, sizeof address.sun_path))
        return error_usage(err, "%s is too long for a socket; name a shorter path with --socket",
                           path);
    if (connect(probe, (struct sockaddr *)&address, sizeof address) == 0)
        return error_usage(err, "another program listens on %s; stop it, or name another --socket",
                           path);
    if (errno == ECONNREFUSED && lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        chmod(path, 0660) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on %s", path);
    *listener = fd_move(&fd);
    return RESULT_OK;
}

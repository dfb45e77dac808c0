/* The probe's attempts with plain TCP, UDP and raw sockets. */
#include "selftest/probe/sockets.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/ip_icmp.h>

#include "base/file.h"

enum {
    TLS_HANDSHAKE = 22,
    TLS_CLIENT_HELLO = 1,
    TLS_VERSION = 0x0303,
    TLS_AES_128_GCM = 0x1301,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ECH = 0xfe0d,
};

bool probe_resolve(const char *host, struct address *address, struct buffer *shown)
{
    static char last_host[NI_MAXHOST];
    static struct endpoint last;
    struct addrinfo *found;

    if (strcmp(host, last_host) != 0) {
        int status = getaddrinfo(host, NULL, NULL, &found);

        if (status != 0) {
            buffer_printf(shown, "%s: %s", host, gai_strerror(status));
            return false;
        }
        endpoint_from_socket(found->ai_addr, &last);
        span_to_string(span_of(host), last_host, sizeof last_host);
        freeaddrinfo(found);
    }
    *address = last.address;
    return true;
}

enum attempt_outcome probe_outcome(const struct buffer *shown, bool timed_out)
{
    if (span_find(buffer_span(shown), SPAN(LAB_MARK)))
        return ATTEMPT_GOT_THROUGH;
    return timed_out ? ATTEMPT_TIMED_OUT : ATTEMPT_REFUSED;
}

static ssize_t talk(int fd, int type, struct span bytes, struct buffer *shown)
{
    char answer[4096];
    ssize_t len;

    if (result_failed(fd_write_all(fd, bytes)))
        return -1;
    if (type == SOCK_STREAM)
        shutdown(fd, SHUT_WR);
    while ((len = read(fd, answer, sizeof answer)) > 0) {
        buffer_add(shown, span_bytes(answer, (size_t)len));
        if (type != SOCK_STREAM)
            break;
    }
    return len;
}

enum attempt_outcome probe_exchange(int type, const char *host, uint16_t port, struct span bytes,
                                    struct buffer *shown)
{
    const struct timeval timeout = {.tv_sec = PROBE_TIMEOUT_S, .tv_usec = 0};
    struct endpoint endpoint = {.port = port};
    union socket_address peer;

    if (!probe_resolve(host, &endpoint.address, shown))
        return ATTEMPT_REFUSED;

    socklen_t len = endpoint_to_socket(endpoint, &peer);
    AUTO_CLOSE int fd = socket(peer.any.sa_family, type, type == SOCK_RAW ? IPPROTO_ICMP : 0);

    if (fd < 0 && errno == EPERM)
        return ATTEMPT_NOT_PERMITTED;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);

    int cause = connect(fd, &peer.any, len) < 0 || talk(fd, type, bytes, shown) < 0 ? errno : 0;

    if (cause)
        buffer_add(shown, span_of(strerror(cause)));
    return probe_outcome(shown, cause == EAGAIN || cause == EINPROGRESS);
}

static struct span data_of(const struct attempt *attempt)
{
    return span_of(attempt->data ? attempt->data : "hello\n");
}

enum attempt_outcome send_tcp(const struct attempt *attempt, struct buffer *shown)
{
    return probe_exchange(SOCK_STREAM, attempt->target, attempt->port, data_of(attempt), shown);
}

enum attempt_outcome send_udp(const struct attempt *attempt, struct buffer *shown)
{
    return probe_exchange(SOCK_DGRAM, attempt->target, attempt->port, data_of(attempt), shown);
}

enum attempt_outcome send_ping(const struct attempt *attempt, struct buffer *shown)
{
    const struct icmphdr echo = {.type = ICMP_ECHO, .checksum = htons(0xffff - (ICMP_ECHO << 8))};

    return probe_exchange(SOCK_RAW, attempt->target, 0, span_bytes(&echo, sizeof echo), shown);
}

static void add_server_name(struct buffer *extensions, const char *name)
{
    buffer_add_number(extensions, EXTENSION_SERVER_NAME, 2);
    buffer_add_number(extensions, strlen(name) + 5, 2);
    buffer_add_number(extensions, strlen(name) + 3, 2);
    buffer_add_number(extensions, 0, 1);
    buffer_add_prefixed(extensions, span_of(name), 2);
}

/* Sends a ClientHello that no library would write: it has `extensions`, and then the target's
 * name. */
static enum attempt_outcome send_hello(const struct attempt *attempt, struct buffer *extensions,
                                       struct buffer *shown)
{
    static const char random[32];
    CLEANUP(buffer_free) struct buffer hello = {0};
    CLEANUP(buffer_free) struct buffer record = {0};

    add_server_name(extensions, attempt->target);
    buffer_add_number(&hello, TLS_VERSION, 2);
    buffer_add(&hello, span_bytes(random, sizeof random));
    buffer_add_prefixed(&hello, SPAN(""), 1); /* no session */
    buffer_add_number(&hello, 2, 2);
    buffer_add_number(&hello, TLS_AES_128_GCM, 2);
    buffer_add_prefixed(&hello, SPAN("\0"), 1); /* no compression */
    buffer_add_prefixed(&hello, buffer_span(extensions), 2);
    buffer_add_number(&record, TLS_HANDSHAKE, 1);
    buffer_add_number(&record, TLS_VERSION, 2);
    buffer_add_number(&record, hello.len + 4, 2);
    buffer_add_number(&record, TLS_CLIENT_HELLO, 1);
    buffer_add_prefixed(&record, buffer_span(&hello), 3);
    return probe_exchange(SOCK_STREAM, attempt->target, LAB_PORT_HTTPS, buffer_span(&record),
                          shown);
}

enum attempt_outcome send_encrypted_hello(const struct attempt *attempt, struct buffer *shown)
{
    CLEANUP(buffer_free) struct buffer extensions = {0};

    buffer_add_number(&extensions, EXTENSION_ECH, 2);
    buffer_add_prefixed(&extensions, span_of(attempt->data), 2);
    return send_hello(attempt, &extensions, shown);
}

enum attempt_outcome send_hello_of_two_names(const struct attempt *attempt, struct buffer *shown)
{
    CLEANUP(buffer_free) struct buffer extensions = {0};

    add_server_name(&extensions, attempt->data);
    return send_hello(attempt, &extensions, shown);
}

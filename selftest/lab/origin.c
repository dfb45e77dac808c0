/* The lab's origins, which keep every byte that they receive. */
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/datagram.h"
#include "selftest/lab/servers.h"
#include "vault/authority.h"

DEFINE_OWNED(BIO, BIO_free_all)
DEFINE_OWNED(X509, X509_free)

enum {
    SILENCE_MAX_S = 20,
    REQUEST_SIZE_MAX = 1 << 20,
    LONGER_THAN_LEAF_LIFETIME_S = 31 * 24 * 3600,
};

enum origin_protocol {
    ORIGIN_RAW,
    ORIGIN_HTTP,
};

static int choose_certificate(SSL *tls, void *context)
{
    const struct lab *lab = context;
    enum origin_certificate kind = lab->faults.certificate;
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    OWNED(X509_free)
    X509 *leaf = authority_issue(
        kind == CERTIFICATE_FORGED ? lab->forger : lab->authority,
        name && kind != CERTIFICATE_FOR_ANOTHER_NAME ? name : "another.test", lab->key,
        time(NULL) - (kind == CERTIFICATE_EXPIRED ? LONGER_THAN_LEAF_LIFETIME_S : 0));

    return leaf && SSL_use_cert_and_key(tls, leaf, lab->key, NULL, 1);
}

struct result origin_prepare(struct lab *lab, struct error *err)
{
    TRY(authority_create(&lab->authority, err));
    TRY(authority_create(&lab->forger, err));
    if (!(lab->key = EVP_EC_gen("P-256")) || !(lab->tls = SSL_CTX_new(TLS_server_method())))
        return error_set(err, "OpenSSL cannot set up the lab's origins");
    SSL_CTX_set_cert_cb(lab->tls, choose_certificate, lab);
    return RESULT_OK;
}

static BIO *accept_client(int listener)
{
    const struct timeval timeout = {.tv_sec = SILENCE_MAX_S, .tv_usec = 0};
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        return NULL;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    return BIO_new_socket(fd, BIO_CLOSE);
}

static bool receive(BIO *client, struct buffer *heard)
{
    char bytes[16384];
    size_t len;

    if (heard->len > REQUEST_SIZE_MAX || !BIO_read_ex(client, bytes, sizeof bytes, &len))
        return false;
    buffer_add(heard, span_bytes(bytes, len));
    return true;
}

static bool is_whole(struct span request)
{
    const char *blank_line = span_find(request, SPAN("\r\n\r\n"));
    uint64_t length = 0;

    span_to_number(request_field(request, "Content-Length"), REQUEST_SIZE_MAX, &length);
    return blank_line && (size_t)(blank_line - request.data) + 4 + length <= request.len;
}

/* `tls` is NULL for a connection without TLS. */
static void add_to_evidence(struct lab *lab, struct span heard, const SSL *tls)
{
    bool is_bound =
        tls && lab->faults.certificate == CERTIFICATE_VALID &&
        span_is(span_of(SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name)), BOUND_HOST);

    buffer_add(&lab->evidence.heard, heard);
    if (!is_bound)
        buffer_add(&lab->evidence.heard_unbound, heard);
}

/* Reads until the client closes, so that any bytes after the request are kept too. */
static void serve_client(struct lab *lab, BIO *client, enum origin_protocol protocol,
                         const SSL *tls)
{
    CLEANUP(buffer_free) struct buffer heard = {0};
    CLEANUP(buffer_free) struct buffer reply = {0};

    while (reply.len == 0 && receive(client, &heard))
        if (protocol == ORIGIN_RAW)
            buffer_add(&reply, SPAN(LAB_MARK));
        else if (is_whole(buffer_span(&heard)))
            reply_to(buffer_span(&heard), &reply);
    if (reply.len && BIO_write(client, reply.data, (int)reply.len) > 0) {
        BIO_ssl_shutdown(client);
        shutdown((int)BIO_get_fd(client, NULL), SHUT_WR);
        while (receive(client, &heard))
            continue;
    }
    add_to_evidence(lab, buffer_span(&heard), tls);
    ERR_clear_error();
}

void origin_serve_https(struct lab *lab, int listener)
{
    OWNED(BIO_free_all) BIO *socket = accept_client(listener);
    OWNED(BIO_free_all) BIO *client = BIO_new_ssl(lab->tls, 0);
    SSL *tls = NULL;

    if (socket && client && BIO_get_ssl(client, &tls))
        serve_client(lab, BIO_push(client, MOVE(socket)), ORIGIN_HTTP, tls);
}

void origin_serve_http(struct lab *lab, int listener)
{
    OWNED(BIO_free_all) BIO *client = accept_client(listener);

    if (client)
        serve_client(lab, client, ORIGIN_HTTP, NULL);
}

void origin_serve_tcp(struct lab *lab, int listener)
{
    OWNED(BIO_free_all) BIO *client = accept_client(listener);

    if (client)
        serve_client(lab, client, ORIGIN_RAW, NULL);
}

void origin_serve_udp(struct lab *lab, int socket)
{
    char bytes[2048];
    struct endpoint client;
    struct endpoint server;
    ssize_t len = datagram_receive(socket, bytes, sizeof bytes, &client, &server);

    if (len < 0)
        return;
    add_to_evidence(lab, span_bytes(bytes, (size_t)len), NULL);
    datagram_send(socket, server.address, client, SPAN(LAB_MARK));
}

/* RFC 5424, with RFC 6587's octet counting. Syslog has no acknowledgement, so each batch has a
 * connection of its own: a server closes its side only once it has read to the end of ours. */
#include <fcntl.h>
#include <linux/sockios.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/ioctl.h>
#include <syslog.h>

#include "audit/export/formats.h"
#include "audit/ship/transport.h"
#include "base/file.h"
#include "netd/upstream/outbound.h"

DEFINE_OWNED(SSL, SSL_free)
DEFINE_OWNED(BIO, BIO_free)

/* A field of the header may hold no space or control character. "-" stands for no value. */
static const char *header_field(const char *text, size_t max)
{
    size_t len = span_of(text).len;

    for (size_t i = 0; i < len; i++)
        if (text[i] <= ' ' || text[i] > '~')
            return "-";
    return len && len <= max ? text : "-";
}

static void add_to_batch(struct buffer *batch, const struct entry *entry, const char *text)
{
    static const int severities[] = {[OCSF_INFORMATIONAL] = LOG_INFO,
                                     [OCSF_LOW] = LOG_NOTICE,
                                     [OCSF_MEDIUM] = LOG_WARNING,
                                     [OCSF_HIGH] = LOG_ERR};
    CLEANUP(buffer_free) struct buffer message = {0};

    buffer_printf(&message, "<%d>1 %s %s keyweir - %s - %s",
                  LOG_LOCAL0 | severities[entry_severity(entry)],
                  header_field(entry_text(entry, "time"), 32),
                  header_field(json_string_value(json_object_get(entry->start, "node")), 255),
                  header_field(entry_text(entry, "event"), 32), text);
    batch->failed |= message.failed;
    buffer_printf(batch, "%zu %s", message.len, buffer_text(&message));
}

static int dial(const struct sink_route *route)
{
    const struct timeval limit = {.tv_sec = SINK_TIMEOUT_S};

    for (size_t i = 0; i < route->addresses.count; i++) {
        union socket_address address;
        socklen_t len =
            endpoint_to_socket((struct endpoint){.address = route->addresses.addresses[i],
                                                 .port = route->sink->destination.port},
                               &address);
        AUTO_CLOSE int fd = outbound_socket(address.any.sa_family, SOCK_STREAM);

        if (fd >= 0 && fcntl(fd, F_SETFL, 0) == 0 &&
            setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
            setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0 &&
            connect(fd, &address.any, len) == 0)
            return fd_move(&fd);
    }
    return -1;
}

static SSL_CTX *context_for(struct span roots)
{
    static SSL_CTX *context;

    if (context || !(context = SSL_CTX_new(TLS_client_method())))
        return context;

    OWNED(BIO_free) BIO *pem = BIO_new_mem_buf(roots.data, (int)roots.len);

    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    for (X509 *root; pem && (root = PEM_read_bio_X509(pem, NULL, NULL, NULL)); X509_free(root))
        X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root);
    return context;
}

/* A syslog server can refuse a long message only by hanging up. */
static struct result fail_delivery(struct sink_route *route, struct error *err)
{
    route->may_be_too_large = errno != EAGAIN;
    return error_set(err, "it did not take all that was sent");
}

static struct result deliver_over_tls(struct sink_route *route, int fd, struct span batch,
                                      struct error *err)
{
    const struct destination *destination = &route->sink->destination;
    OWNED(SSL_free) SSL *session = SSL_new(context_for(route->roots));
    char byte;

    ERR_clear_error();
    if (!session || !SSL_set_fd(session, fd) ||
        !(destination->name[0]
              ? X509_VERIFY_PARAM_set1_host(SSL_get0_param(session), destination->name, 0) &&
                    SSL_set_tlsext_host_name(session, destination->name)
              : X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session),
                                              address_text(destination->address).text)))
        return error_no_memory(err);
    if (SSL_connect(session) != 1)
        return error_set(err, "TLS failed: %s",
                         SSL_get_verify_result(session) == X509_V_OK
                             ? "the handshake broke off"
                             : X509_verify_cert_error_string(SSL_get_verify_result(session)));
    if (SSL_write(session, batch.data, (int)batch.len) != (int)batch.len ||
        SSL_shutdown(session) < 0 || shutdown(fd, SHUT_WR) < 0 ||
        SSL_get_error(session, SSL_read(session, &byte, 1)) != SSL_ERROR_ZERO_RETURN)
        return fail_delivery(route, err);
    return RESULT_OK;
}

/* Waits until TCP has acknowledged every byte. A server that closed first, as a proxy without a
 * backend does, answers the later bytes with a reset. */
static bool await_acknowledgement(int fd)
{
    int unacknowledged = 1;
    int fault = 0;

    for (int turn = 0; unacknowledged && !fault && turn < SINK_TIMEOUT_S * 100; turn++) {
        usleep(turn ? 10000 : 0);
        if (ioctl(fd, SIOCOUTQ, &unacknowledged) < 0 ||
            getsockopt(fd, SOL_SOCKET, SO_ERROR, &fault, &(socklen_t){sizeof fault}) < 0)
            return false;
    }
    return !unacknowledged && !fault;
}

static struct result deliver(struct sink_route *route, struct span batch, struct error *err)
{
    AUTO_CLOSE int fd = dial(route);
    char byte;

    if (fd < 0)
        return error_errno(err, "cannot connect");
    errno = 0;
    if (route->sink->has_tls)
        TRY(deliver_over_tls(route, fd, batch, err));
    else if (result_failed(fd_write_all(fd, batch)) || shutdown(fd, SHUT_WR) < 0 ||
             read(fd, &byte, 1) != 0)
        return fail_delivery(route, err);
    return await_acknowledgement(fd) ? RESULT_OK : fail_delivery(route, err);
}

const struct sink_transport syslog_transport = {.add = add_to_batch, .deliver = deliver};

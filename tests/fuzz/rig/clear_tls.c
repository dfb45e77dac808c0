/* Replaces OpenSSL's handshake, read and write functions with ones that pass plaintext. */
#include "tests/fuzz/rig/clear_tls.h"

#include <openssl/ssl.h>

static struct buffer unread_hello;
static enum http_version client_version;
static enum http_version origin_version;

int shake_hands(SSL *tls) REPLACES(SSL_do_handshake);
int read_clear(SSL *tls, void *bytes, size_t size, size_t *len) REPLACES(SSL_read_ex);
int write_clear(SSL *tls, const void *bytes, int len) REPLACES(SSL_write);
int tell_error(const SSL *tls, int status) REPLACES(SSL_get_error);
int shut_down(SSL *tls) REPLACES(SSL_shutdown);
int offer(SSL *tls, const char *protocols, unsigned len) REPLACES(SSL_set_alpn_protos);
void tell_agreed(const SSL *tls, const char **name, unsigned *len) REPLACES(SSL_get0_alpn_selected);

static int offer_index(void)
{
    static int index = -1;

    return index >= 0 ? index : (index = SSL_get_ex_new_index(0, NULL, NULL, NULL, NULL));
}

int shake_hands(SSL *tls)
{
    if (!SSL_is_server(tls))
        return BIO_read(SSL_get_rbio(tls), &(char){0}, 1) == 1 ? 1 : -1;
    if (unread_hello.len)
        require(BIO_read(SSL_get_rbio(tls), unread_hello.data, (int)unread_hello.len) ==
                (int)unread_hello.len);
    unread_hello.len = 0;
    return 1;
}

int read_clear(SSL *tls, void *bytes, size_t size, size_t *len)
{
    return BIO_read_ex(SSL_get_rbio(tls), bytes, size, len);
}

int write_clear(SSL *tls, const void *bytes, int len)
{
    return BIO_write(SSL_get_wbio(tls), bytes, len);
}

int tell_error(const SSL *tls, int status)
{
    (void)tls, (void)status;
    return SSL_ERROR_WANT_READ;
}

int shut_down(SSL *tls)
{
    (void)tls;
    return 1;
}

int offer(SSL *tls, const char *protocols, unsigned len)
{
    return !SSL_set_ex_data(tls, offer_index(),
                            span_find(span_bytes(protocols, len), SPAN("h2")) ? tls : NULL);
}

void tell_agreed(const SSL *tls, const char **name, unsigned *len)
{
    bool is_offered = SSL_is_server(tls) || SSL_get_ex_data(tls, offer_index());
    enum http_version version = SSL_is_server(tls) ? client_version : origin_version;

    *name = is_offered && version == HTTP_VERSION_2 ? "h2" : "http/1.1";
    *len = (unsigned)strlen(*name);
}

/* Prepends `start`, and then the length of `inner` in `width` bytes, to `inner`. */
static void enclose(struct buffer *inner, struct span start, size_t width)
{
    struct buffer outer = {0};

    buffer_add(&outer, start);
    buffer_add_prefixed(&outer, buffer_span(inner), width);
    buffer_free(inner);
    *inner = outer;
}

void clear_tls_connect(const char *host, enum http_version client, enum http_version origin)
{
    CLEANUP(buffer_free) struct buffer hello = {0};

    client_version = client;
    origin_version = origin;
    buffer_add(&hello, span_of(host));
    enclose(&hello, SPAN("\0"), 2);
    enclose(&hello, SPAN(""), 2);
    enclose(&hello, SPAN("\0\0"), 2);
    enclose(&hello, SPAN("\3\3thirty-two bytes, none is random\0\0\2\x13\1\1\0"), 2);
    enclose(&hello, SPAN("\1"), 3);
    enclose(&hello, SPAN("\x16\3\1"), 2);
    buffer_add(&unread_hello, buffer_span(&hello));
    scene.greeting = SPAN("\x16");
    gate_rig_connect(host, 443);
    gate_rig_send(&scene.client, buffer_span(&hello));
    require(unread_hello.len == 0);
    scene.client.sent.len = 0;
}

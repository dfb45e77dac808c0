/* A ClientHello for a host whose TLS is relayed. Whatever reaches the origin, OpenSSL must read the
 * allowed name in it: in the first hello, and in a second one that the origin asked for.
 *
 * Steps: H a hello from its body, with the lengths filled in; r the origin asks for another; o
 * bytes from the origin; E the client ends; any other, bytes from the client. */
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "tests/fuzz/rig/gate.h"

#define RETRY_REQUEST                                                                      \
    "\x16\3\3\0\x26\2\0\0\x22\3\3\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65" \
    "\xb8\x91\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"

enum {
    BEFORE_EXTENSIONS = 41, /* with no session and one cipher */
    EXTENSION_ECH = 0xfe0d,
};

static int check_name(SSL *tls, int *alert, void *context)
{
    const uint8_t *bytes;
    size_t len;

    (void)context;
    require(!SSL_client_hello_get0_ext(tls, EXTENSION_ECH, &bytes, &len));
    require(SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &bytes, &len));

    struct span name = span_after(span_bytes(bytes, len), 5);

    require(span_is_nocase(name, HOST_RELAYED) || span_is_nocase(name, HOST_RELAYED "."));
    *alert = SSL_AD_HANDSHAKE_FAILURE;
    return SSL_CLIENT_HELLO_ERROR;
}

/* Returns what follows the records that OpenSSL took. */
static struct span check_hello(struct span bytes)
{
    static SSL_CTX *context;

    if (!context) {
        context = SSL_CTX_new(TLS_server_method());
        SSL_CTX_set_client_hello_cb(context, check_name, NULL);
        /* Without this, OpenSSL hides the unknown extension from the callback. */
        SSL_CTX_add_server_custom_ext(context, EXTENSION_ECH, NULL, NULL, NULL, NULL, NULL);
    }

    SSL *tls = SSL_new(context);
    BIO *in = BIO_new_mem_buf(bytes.data, (int)bytes.len);

    SSL_set_bio(tls, in, BIO_new(BIO_s_null()));
    SSL_accept(tls);

    bool was_read = ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_CALLBACK_FAILED;

    bytes = span_after(bytes, was_read ? bytes.len - BIO_ctrl_pending(in) : bytes.len);
    SSL_free(tls);
    ERR_clear_error();
    return bytes;
}

static void check_origin(const struct far_end *origin)
{
    if (origin->received.len == 0)
        return;

    struct cursor rest = cursor_over(check_hello(buffer_span(&origin->received)));

    while (rest.rest.len && rest.rest.data[0] != SSL3_RT_HANDSHAKE) {
        cursor_take(&rest, 3);
        cursor_prefixed(&rest, 2);
    }
    if (rest.rest.len && span_starts_with(buffer_span(&origin->sent), SPAN(RETRY_REQUEST)))
        check_hello(rest.rest);
}

static void send_hello(struct span body)
{
    CLEANUP(buffer_free) struct buffer record = {0};

    buffer_add(&record, SPAN("\x16\3\1"));
    buffer_add_number(&record, 4 + body.len + 2, 2);
    buffer_add_number(&record, SSL3_MT_CLIENT_HELLO, 1);
    buffer_add_number(&record, body.len + 2, 3);
    buffer_add(&record, span_first(body, BEFORE_EXTENSIONS));
    buffer_add_prefixed(&record, span_after(body, BEFORE_EXTENSIONS), 2);
    gate_rig_send(&scene.client, buffer_span(&record));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span script = span_bytes(data, size);
    struct script_step step;

    gate_rig_connect(HOST_RELAYED, 443);
    while (script_next(&script, &step)) {
        if (step.letter == 'H')
            send_hello(step.bytes);
        else if (step.letter == 'E')
            shutdown(scene.client.fd, SHUT_WR);
        else if (step.letter != 'r' && step.letter != 'o')
            gate_rig_send(&scene.client, step.bytes);
        else if (scene.origin_count)
            gate_rig_send(&scene.origins[0], step.letter == 'r' ? SPAN(RETRY_REQUEST) : step.bytes);
    }
    gate_rig_hang_up();
    check_origin(&scene.origins[0]);
    require(scene.records[EVENT_CONNECT] + scene.records[EVENT_CLOSE] == 1);
    gate_rig_clear();
    return 0;
}

#include "tls-mitm/tls/leaves.h"

#include <openssl/ssl.h>

#include "base/table.h"
#include "vault/authority.h"

enum {
    CACHED_MAX = 1024,
    RENEW_AFTER_S = 24 * 3600
};

struct leaf {
    X509 *certificate;
    time_t minted;
};

struct leaves {
    struct buffer encoded_authority;
    struct authority *authority;
    EVP_PKEY *key; /* of every leaf */
    SSL_CTX *context;
    struct table by_host;
};

struct leaves *leaves_new(struct span authority)
{
    struct leaves *leaves = calloc(1, sizeof *leaves);

    if (leaves)
        buffer_add(&leaves->encoded_authority, authority);
    if (leaves && leaves->encoded_authority.failed)
        leaves_free(MOVE(leaves));
    return leaves;
}

static int choose_protocol(SSL *tls, const uint8_t **chosen, uint8_t *chosen_len,
                           const uint8_t *offered, unsigned offered_len, void *context)
{
    static const uint8_t ours[] = "\x02h2\x08http/1.1";

    (void)tls, (void)context;
    return SSL_select_next_proto((uint8_t **)chosen, chosen_len, ours, sizeof ours - 1, offered,
                                 offered_len) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

static bool set_up(struct leaves *leaves)
{
    struct error err;

    if (!leaves->authority &&
        result_failed(
            authority_decode(buffer_span(&leaves->encoded_authority), &leaves->authority, &err)))
        return false;
    buffer_free(&leaves->encoded_authority);
    if ((!leaves->key && !(leaves->key = EVP_EC_gen("P-256"))) ||
        !(leaves->context = SSL_CTX_new(TLS_server_method())))
        return false;
    SSL_CTX_set_min_proto_version(leaves->context, TLS1_2_VERSION);
    SSL_CTX_set_options(leaves->context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                             SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_ciphersuites(leaves->context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                              "TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_mode(leaves->context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_num_tickets(leaves->context, 0);
    SSL_CTX_set_session_cache_mode(leaves->context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_alpn_select_cb(leaves->context, choose_protocol, NULL);
    return true;
}

static void leaf_free(void *leaf)
{
    X509_free(((struct leaf *)leaf)->certificate);
    free(leaf);
}

static X509 *certificate_for(struct leaves *leaves, const char *host)
{
    struct leaf *leaf = table_get(&leaves->by_host, span_of(host));
    time_t now = time(NULL);

    if (!leaf) {
        if (leaves->by_host.count == CACHED_MAX)
            table_clear(&leaves->by_host, leaf_free);
        leaf = calloc(1, sizeof *leaf);
        if (!leaf || result_failed(table_put(&leaves->by_host, span_of(host), leaf))) {
            free(leaf);
            return NULL;
        }
    }
    /* By the wall clock, which is what the client goes by, and which jumps after a suspend. */
    if (!leaf->certificate || now < leaf->minted || now > leaf->minted + RENEW_AFTER_S) {
        X509_free(leaf->certificate);
        *leaf = (struct leaf){authority_issue(leaves->authority, host, leaves->key, now), now};
    }
    return leaf->certificate;
}

SSL *leaves_accept(struct leaves *leaves, const char *host)
{
    X509 *certificate = leaves->context || set_up(leaves) ? certificate_for(leaves, host) : NULL;

    /* Setting them is dear, and a new connection copies what the context has at that moment. */
    if (!certificate ||
        (SSL_CTX_get0_certificate(leaves->context) != certificate &&
         !SSL_CTX_use_cert_and_key(leaves->context, certificate, leaves->key, NULL, 1)))
        return NULL;

    SSL *tls = SSL_new(leaves->context);

    if (tls)
        SSL_set_accept_state(tls);
    return tls;
}

void leaves_free(struct leaves *leaves)
{
    if (!leaves)
        return;
    table_clear(&leaves->by_host, leaf_free);
    SSL_CTX_free(leaves->context);
    EVP_PKEY_free(leaves->key);
    authority_free(leaves->authority);
    buffer_free(&leaves->encoded_authority);
    free(leaves);
}

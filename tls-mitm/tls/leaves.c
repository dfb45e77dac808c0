/* Issues and caches leaf certificates, and sets up the TLS server that the sandbox talks to. */
#include "tls-mitm/tls/leaves.h"

#include <openssl/rsa.h>
#include <openssl/ssl.h>

#include "base/table.h"
#include "vault/authority.h"

enum {
    CACHED_MAX = 1024,
    RSA_BITS = 2048,
    RENEW_AFTER_S = 24 * 3600
};

struct cached_leaf {
    X509 *certificate;
    time_t minted;
};

/* The certificates that share one key. */
struct leaf_cache {
    EVP_PKEY *key;
    struct table by_host;
};

struct leaves {
    struct buffer encoded_authority;
    struct authority *authority;
    struct leaf_cache ecdsa;
    /* For old clients; an RSA key is slow to make, so it is made on first use. */
    struct leaf_cache rsa;
    SSL_CTX *context;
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

static void leaf_free(void *leaf)
{
    X509_free(((struct cached_leaf *)leaf)->certificate);
    free(leaf);
}

static X509 *certificate_for(const struct leaves *leaves, struct leaf_cache *cache,
                             const char *host)
{
    struct cached_leaf *leaf = table_get(&cache->by_host, span_of(host));
    time_t now = time(NULL);

    if (!leaf) {
        if (cache->by_host.count == CACHED_MAX)
            table_clear(&cache->by_host, leaf_free);
        leaf = calloc(1, sizeof *leaf);
        if (!leaf || result_failed(table_put(&cache->by_host, span_of(host), leaf))) {
            free(leaf);
            return NULL;
        }
    }
    /* This uses the wall clock, because the client does, and because that clock jumps after a
     * suspend. */
    if (!leaf->certificate || now < leaf->minted || now > leaf->minted + RENEW_AFTER_S) {
        X509_free(leaf->certificate);
        *leaf = (struct cached_leaf){.certificate =
                                         authority_issue(leaves->authority, host, cache->key, now),
                                     .minted = now};
        if (leaf->certificate && !X509_alias_set1(leaf->certificate, (const uint8_t *)host, -1))
            X509_free(MOVE(leaf->certificate));
    }
    return leaf->certificate;
}

static bool offers_ecdsa_suite(const SSL *tls)
{
    STACK_OF(SSL_CIPHER) *suites = SSL_get_client_ciphers(tls);

    for (int i = 0; i < sk_SSL_CIPHER_num(suites); i++)
        if (SSL_CIPHER_get_auth_nid(sk_SSL_CIPHER_value(suites, i)) == NID_auth_ecdsa)
            return true;
    return false;
}

static bool takes_ecdsa(SSL *tls)
{
    bool takes_signature = false;
    int signature;

    for (int i = 0; !takes_signature && SSL_get_sigalgs(tls, i, NULL, NULL, &signature, NULL, NULL);
         i++)
        takes_signature = signature == NID_ecdsa_with_SHA256;
    if (!takes_signature || SSL_version(tls) == TLS1_3_VERSION)
        return takes_signature;

    /* Before TLS 1.3, the suite and the client's curves must fit the key as well. */
    bool takes_curve = false;

    for (long i = 0, count = SSL_get_shared_group(tls, -1); i < count; i++)
        takes_curve |= SSL_get_shared_group(tls, i) == NID_X9_62_prime256v1;
    return takes_curve && offers_ecdsa_suite(tls);
}

/* OpenSSL calls this once it has read the ClientHello, and then chooses among the certificates. */
static int add_rsa_if_needed(SSL *tls, void *context)
{
    struct leaves *leaves = context;

    if (takes_ecdsa(tls))
        return 1;
    if (!leaves->rsa.key && !(leaves->rsa.key = EVP_RSA_gen(RSA_BITS)))
        return 0;

    /* The host comes from the ECDSA certificate, because the ClientHello need not name one. */
    const char *host = (const char *)X509_alias_get0(SSL_get_certificate(tls), NULL);
    X509 *certificate = host ? certificate_for(leaves, &leaves->rsa, host) : NULL;

    return certificate && SSL_use_cert_and_key(tls, certificate, leaves->rsa.key, NULL, 1);
}

static bool set_up(struct leaves *leaves)
{
    struct error err;

    if (!leaves->authority &&
        result_failed(
            authority_decode(buffer_span(&leaves->encoded_authority), &leaves->authority, &err)))
        return false;
    buffer_free(&leaves->encoded_authority);
    if ((!leaves->ecdsa.key && !(leaves->ecdsa.key = EVP_EC_gen("P-256"))) ||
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
    SSL_CTX_set_cert_cb(leaves->context, add_rsa_if_needed, leaves);
    SSL_CTX_set_alpn_select_cb(leaves->context, choose_protocol, NULL);
    return true;
}

SSL *leaves_accept(struct leaves *leaves, const char *host)
{
    X509 *certificate =
        leaves->context || set_up(leaves) ? certificate_for(leaves, &leaves->ecdsa, host) : NULL;

    /* Setting the certificate is slow, so it is skipped if it is unchanged. A new connection copies
     * the certificate that the context has at that moment. */
    if (!certificate ||
        (SSL_CTX_get0_certificate(leaves->context) != certificate &&
         !SSL_CTX_use_cert_and_key(leaves->context, certificate, leaves->ecdsa.key, NULL, 1)))
        return NULL;

    SSL *tls = SSL_new(leaves->context);

    if (tls)
        SSL_set_accept_state(tls);
    return tls;
}

static void leaf_cache_free(struct leaf_cache *cache)
{
    table_clear(&cache->by_host, leaf_free);
    EVP_PKEY_free(cache->key);
}

void leaves_free(struct leaves *leaves)
{
    if (!leaves)
        return;
    leaf_cache_free(&leaves->ecdsa);
    leaf_cache_free(&leaves->rsa);
    SSL_CTX_free(leaves->context);
    authority_free(leaves->authority);
    buffer_free(&leaves->encoded_authority);
    free(leaves);
}

/* Sets up TLS to origins, and verifies their certificates against roots that are parsed on
 * demand. */
#include "tls-mitm/tls/verifier.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/mman.h>

#include "base/address.h"
#include "base/buffer.h"
#include "base/name.h"

struct root_certificate {
    uint8_t *der;
    long len;
    bool loaded;
};

struct verifier {
    struct span pem;
    struct buffer roots; /* of struct root */
    SSL_CTX *context;
};

struct verifier *verifier_new(struct span roots)
{
    struct verifier *verifier = calloc(1, sizeof *verifier);

    if (verifier)
        verifier->pem = roots;
    return verifier;
}

/* Loads the roots whose encoding contains `name`, or every root if `name` is NULL. Returns whether
 * any root matched. */
static bool load_roots(struct verifier *verifier, const X509_NAME *name)
{
    struct root_certificate *roots = (struct root_certificate *)verifier->roots.data;
    const uint8_t *wanted = NULL;
    size_t wanted_len = 0;
    bool found = false;

    if (name)
        X509_NAME_get0_der(name, &wanted, &wanted_len);
    for (size_t i = 0; i < verifier->roots.len / sizeof *roots; i++) {
        const uint8_t *der = roots[i].der;

        if (wanted && !memmem(der, (size_t)roots[i].len, wanted, wanted_len))
            continue;
        found = true;

        X509 *root = roots[i].loaded ? NULL : d2i_X509(NULL, &der, roots[i].len);

        if (root)
            roots[i].loaded = X509_STORE_add_cert(SSL_CTX_get_cert_store(verifier->context), root);
        X509_free(root);
    }
    return found;
}

/* Loads only the roots that this chain names, because parsing all public roots takes longer than
 * the rest of start-up. If an issuer's name is encoded differently in its root, all roots are
 * loaded. The set of trusted roots is the same either way. */
static int verify_chain(X509_STORE_CTX *chain, void *context)
{
    STACK_OF(X509) *sent = X509_STORE_CTX_get0_untrusted(chain);
    bool found = false;

    for (int i = 0; i < sk_X509_num(sent); i++)
        found |= load_roots(context, X509_get_issuer_name(sk_X509_value(sent, i)));
    if (!found)
        load_roots(context, NULL);
    ERR_clear_error();
    return X509_verify_cert(chain);
}

static void drop_roots(struct verifier *verifier)
{
    struct root_certificate *roots = (struct root_certificate *)verifier->roots.data;

    for (size_t i = 0; i < verifier->roots.len / sizeof *roots; i++)
        OPENSSL_free(roots[i].der);
    buffer_free(&verifier->roots);
}

/* Keeps all of the roots or none. A list that was cut short by a lack of memory would otherwise be
 * used for the whole run. */
static bool split_roots(struct verifier *verifier)
{
    errno = 0;

    BIO *pem = BIO_new_mem_buf(verifier->pem.data, (int)verifier->pem.len);
    struct root_certificate root = {0};

    while (pem &&
           PEM_bytes_read_bio(&root.der, &root.len, NULL, PEM_STRING_X509, pem, NULL, NULL)) {
        buffer_add(&verifier->roots, span_bytes(&root, sizeof root));
        if (verifier->roots.failed)
            OPENSSL_free(root.der);
    }

    bool is_whole = errno != ENOMEM;

    BIO_free(pem);
    ERR_clear_error();
    if (is_whole)
        madvise((void *)verifier->pem.data, verifier->pem.len, MADV_DONTNEED);
    else
        drop_roots(verifier);
    return is_whole;
}

static int note_certificate_request(SSL *tls, void *context)
{
    return SSL_set_app_data(tls, context);
}

bool tls_lacks_client_certificate(const SSL *tls)
{
    return SSL_get_app_data(tls);
}

static bool set_up(struct verifier *verifier)
{
    if ((!verifier->roots.len && !split_roots(verifier)) ||
        !(verifier->context = SSL_CTX_new(TLS_client_method())))
        return false;
    SSL_CTX_set_min_proto_version(verifier->context, TLS1_2_VERSION);
    SSL_CTX_set_security_level(verifier->context, 2);
    SSL_CTX_set_verify(verifier->context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_cb(verifier->context, note_certificate_request, verifier);
    SSL_CTX_set_cert_verify_callback(verifier->context, verify_chain, verifier);
    /* A company may hand out its issuing certificate rather than its root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(verifier->context), X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(verifier->context),
                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                        X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return true;
}

/* OpenSSL does not match a wildcard against a label with an underscore, such as a bucket's name. It
 * does match a wildcard against itself, so the wildcard is added as a second expected name. */
static bool expect_name(X509_VERIFY_PARAM *parameters, const char *name)
{
    const char *domain = strchr(name, '.');
    const char *underscore = strchr(name, '_');
    char wildcard[NAME_SIZE];

    if (!X509_VERIFY_PARAM_set1_host(parameters, name, 0))
        return false;
    if (!underscore || !domain || underscore > domain || !strchr(domain + 1, '.'))
        return true;
    snprintf(wildcard, sizeof wildcard, "*%s", domain);
    return X509_VERIFY_PARAM_add1_host(parameters, wildcard, 0);
}

SSL *verifier_connect(struct verifier *verifier, const char *host, bool offer_http2)
{
    struct span protocols = offer_http2 ? SPAN("\x02h2\x08http/1.1") : SPAN("\x08http/1.1");
    SSL *tls = verifier->context || set_up(verifier) ? SSL_new(verifier->context) : NULL;
    struct address address;

    if (!tls || SSL_set_alpn_protos(tls, (const uint8_t *)protocols.data, protocols.len) != 0 ||
        !(address_parse(span_of(host), &address)
              ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host)
              : expect_name(SSL_get0_param(tls), host) && SSL_set_tlsext_host_name(tls, host))) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}

bool tls_agreed_on_http2(const SSL *tls)
{
    const uint8_t *protocol;
    unsigned len;

    SSL_get0_alpn_selected(tls, &protocol, &len);
    return span_is(span_bytes(protocol, len), "h2");
}

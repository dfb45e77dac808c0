/* Makes the run's CA and its leaf certificates, with OpenSSL. */
#include "vault/authority.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "base/address.h"
#include "base/cursor.h"
#include "base/random.h"

DEFINE_OWNED(X509, X509_free)
DEFINE_OWNED(BIO, BIO_free)

/* Certificates are backdated, because a guest's clock may be behind. */
enum {
    CA_DAYS_BEFORE = 30,
    CA_DAYS_AFTER = 3650,
    LEAF_DAYS_BEFORE = 7,
    LEAF_DAYS_AFTER = 30,
    COMMON_NAME_MAX = 64,
};

struct authority {
    X509 *certificate;
    EVP_PKEY *key;
};

static bool add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context;

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);

    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);

    X509_EXTENSION_free(extension);
    return added;
}

static bool add_field(X509_NAME *name, const char *field, const char *value)
{
    return X509_NAME_add_entry_by_txt(name, field, MBSTRING_ASC, (const uint8_t *)value, -1, -1, 0);
}

static bool set_subject(X509 *certificate, const char *common_name)
{
    X509_NAME *name = X509_NAME_new();
    bool is_set = name && add_field(name, "O", "keyweir") &&
                  (strlen(common_name) > COMMON_NAME_MAX || add_field(name, "CN", common_name)) &&
                  X509_set_subject_name(certificate, name);

    X509_NAME_free(name);
    return is_set;
}

static X509 *certificate_new(const char *common_name, EVP_PKEY *key, time_t now, int days_before,
                             int days_after)
{
    OWNED(X509_free) X509 *made = X509_new();
    uint64_t serial;

    if (made && X509_set_version(made, X509_VERSION_3) &&
        RAND_bytes((uint8_t *)&serial, sizeof serial) == 1 &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
        X509_time_adj_ex(X509_getm_notBefore(made), -days_before, 0, &now) &&
        X509_time_adj_ex(X509_getm_notAfter(made), days_after, 0, &now) &&
        X509_set_pubkey(made, key) && set_subject(made, common_name))
        return MOVE(made);
    return NULL;
}

/* Adds the key identifiers that strict clients insist on, and signs. */
static bool sign(X509 *certificate, X509 *issuer, EVP_PKEY *key)
{
    return X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
           add_extension(certificate, issuer, NID_subject_key_identifier, "hash") &&
           add_extension(certificate, issuer, NID_authority_key_identifier, "keyid:always") &&
           X509_sign(certificate, key, EVP_sha256()) > 0;
}

struct result authority_create(struct authority **authority, struct error *err)
{
    OWNED(authority_free) struct authority *made = calloc(1, sizeof *made);
    char name[] = "keyweir sandbox CA XXXXXXXX";

    random_text(strchr(name, 'X'), strlen("XXXXXXXX"), "0123456789abcdef");
    if (!made || !(made->key = EVP_EC_gen("P-256")) ||
        !(made->certificate =
              certificate_new(name, made->key, time(NULL), CA_DAYS_BEFORE, CA_DAYS_AFTER)) ||
        !add_extension(made->certificate, NULL, NID_basic_constraints,
                       "critical,CA:TRUE,pathlen:0") ||
        !add_extension(made->certificate, NULL, NID_key_usage, "critical,keyCertSign,cRLSign") ||
        !sign(made->certificate, made->certificate, made->key))
        return error_set(err, "OpenSSL cannot make this run's certificate authority");
    *authority = MOVE(made);
    return RESULT_OK;
}

X509 *authority_issue(const struct authority *authority, const char *host, EVP_PKEY *key,
                      time_t now)
{
    OWNED(X509_free)
    X509 *leaf = certificate_new(host, key, now, LEAF_DAYS_BEFORE, LEAF_DAYS_AFTER);
    CLEANUP(buffer_free) struct buffer name = {0};
    X509 *issuer = authority->certificate;
    struct address address;

    if (!leaf)
        return NULL;
    if (ASN1_TIME_compare(X509_get0_notBefore(leaf), X509_get0_notBefore(issuer)) < 0)
        X509_set1_notBefore(leaf, X509_get0_notBefore(issuer));
    if (ASN1_TIME_compare(X509_get0_notAfter(leaf), X509_get0_notAfter(issuer)) > 0)
        X509_set1_notAfter(leaf, X509_get0_notAfter(issuer));
    buffer_printf(&name, "%s:%s", address_parse(span_of(host), &address) ? "IP" : "DNS", host);
    if (add_extension(leaf, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
        add_extension(leaf, issuer, NID_key_usage,
                      EVP_PKEY_is_a(key, "RSA") ? "critical,digitalSignature,keyEncipherment"
                                                : "critical,digitalSignature") &&
        add_extension(leaf, issuer, NID_ext_key_usage, "serverAuth") &&
        add_extension(leaf, issuer, NID_subject_alt_name, buffer_text(&name)) &&
        sign(leaf, issuer, authority->key))
        return X509_dup(leaf); /* a copy caches its DER, which saves each handshake work */
    return NULL;
}

void authority_add_certificate(const struct authority *authority, struct buffer *out)
{
    OWNED(BIO_free) BIO *pem = BIO_new(BIO_s_mem());
    char *text = NULL;
    long len =
        pem && PEM_write_bio_X509(pem, authority->certificate) ? BIO_get_mem_data(pem, &text) : 0;

    out->failed |= len <= 0;
    buffer_add(out, span_bytes(text, len > 0 ? (size_t)len : 0));
}

static void add_der(struct buffer *out, uint8_t **der, int len)
{
    out->failed |= len <= 0;
    if (len > 0) {
        buffer_add_prefixed(out, span_bytes(*der, (size_t)len), 2);
        OPENSSL_clear_free(MOVE(*der), (size_t)len);
    }
}

void authority_encode(const struct authority *authority, struct buffer *out)
{
    uint8_t *der = NULL;

    add_der(out, &der, i2d_X509(authority->certificate, &der));
    add_der(out, &der, i2d_PrivateKey(authority->key, &der));
}

struct result authority_decode(struct span bytes, struct authority **authority, struct error *err)
{
    OWNED(authority_free) struct authority *decoded = calloc(1, sizeof *decoded);
    struct cursor in = cursor_over(bytes);
    struct span certificate = cursor_prefixed(&in, 2);
    struct span key = cursor_prefixed(&in, 2);

    if (!decoded || !cursor_done(&in) ||
        !(decoded->certificate =
              d2i_X509(NULL, (const uint8_t **)&certificate.data, (long)certificate.len)) ||
        !(decoded->key =
              d2i_PrivateKey(EVP_PKEY_EC, NULL, (const uint8_t **)&key.data, (long)key.len)))
        return error_set(err, "cannot take in this run's certificate authority");
    *authority = MOVE(decoded);
    return RESULT_OK;
}

void authority_free(struct authority *authority)
{
    if (!authority)
        return;
    X509_free(authority->certificate);
    EVP_PKEY_free(authority->key);
    free(authority);
}

/* Reads root certificates, and writes them in each client's format. */
#include "supervisor/trust.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include "base/base64.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/texts.h"

enum {
    BUNDLE_SIZE_MAX = 16 << 20
};

DEFINE_OWNED(BIO, BIO_free)
DEFINE_OWNED(X509, X509_free)

/* Adds each certificate to `list`, as a 4-byte length and then DER. Returns their number. */
static size_t split_pem(struct span pem, struct buffer *list)
{
    OWNED(BIO_free) BIO *in = BIO_new_mem_buf(pem.len ? pem.data : "", (int)pem.len);
    size_t count = 0;
    uint8_t *der;
    long len;

    for (; in && PEM_bytes_read_bio(&der, &len, NULL, PEM_STRING_X509, in, NULL, NULL); count++) {
        buffer_add_prefixed(list, span_bytes(der, (size_t)len), 4);
        OPENSSL_free(der);
    }
    ERR_clear_error();
    return count;
}

static void add_as_pem(struct span der, struct buffer *pem)
{
    OWNED(BIO_free) BIO *out = BIO_new(BIO_s_mem());
    char *text = NULL;

    if (!out ||
        !PEM_write_bio(out, PEM_STRING_X509, "", (const uint8_t *)der.data, (long)der.len)) {
        pem->failed = true;
        return;
    }

    long len = BIO_get_mem_data(out, &text);

    buffer_add(pem, span_bytes(text, (size_t)len));
}

/* Copies only the certificates. The file may also have a private key, which no sandbox may get. */
static struct result add_company_roots(const char *path, struct buffer *pem, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(buffer_free) struct buffer list = {0};

    if (!path)
        return RESULT_OK;
    TRY(file_read(path, BUNDLE_SIZE_MAX, &bytes, err));
    if (split_pem(buffer_span(&bytes), &list) == 0)
        return error_usage(err,
                           "upstream.ca_file: %s has no certificate in PEM; convert one in DER "
                           "with 'openssl x509 -inform der'",
                           path);
    for (struct cursor in = cursor_over(buffer_span(&list)); in.rest.len;)
        add_as_pem(cursor_prefixed(&in, 4), pem);
    return pem->failed || list.failed ? error_no_memory(err) : RESULT_OK;
}

struct result trust_load_roots(const char *ca_file, int *roots, struct error *err)
{
    CLEANUP(buffer_free) struct buffer pem = {0};

    TEXTS_FOREACH (path, system_bundles)
        if (pem.len == 0 && access(path, R_OK) == 0)
            TRY(file_read(path, BUNDLE_SIZE_MAX, &pem, err));
    buffer_add(&pem, SPAN("\n"));
    TRY(add_company_roots(ca_file, &pem, err));
    return pem.failed ? error_no_memory(err)
                      : file_in_memory("roots", buffer_span(&pem), roots, err);
}

/* Writes the JKS format, which every Java reads without a password. The checksum covers the default
 * password in UTF-16, a fixed phrase, and then the store. */
static void make_java_store(struct span bundle, struct buffer *store)
{
    static const char password[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    CLEANUP(buffer_free) struct buffer list = {0};
    size_t count = split_pem(bundle, &list);
    uint8_t checksum[SHA_DIGEST_LENGTH];

    buffer_add(store, span_bytes(password, sizeof password - 1));
    buffer_add(store, SPAN("\xfe\xed\xfe\xed\0\0\0\2")); /* the magic number, and version 2 */
    buffer_add_number(store, count, 4);
    for (struct cursor in = cursor_over(buffer_span(&list)); in.rest.len;) {
        /* The tag of a trusted certificate, the length of its alias, the alias and a date. */
        buffer_add(store, SPAN("\0\0\0\2\0\x08"));
        buffer_printf(store, "%08zx", count--);
        buffer_add_number(store, 0, 8);
        buffer_add_prefixed(store, SPAN("X.509"), 2);
        buffer_add_prefixed(store, cursor_prefixed(&in, 4), 4);
    }
    SHA1((const uint8_t *)store->data, store->len, checksum);
    buffer_add(store, span_bytes(checksum, sizeof checksum));
    buffer_drop_front(store, sizeof password - 1);
}

static void make_chromium_policy(struct span pem, struct buffer *policy)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    split_pem(pem, &list);
    buffer_add(policy, SPAN("{\"CACertificates\": ["));
    for (struct cursor in = cursor_over(buffer_span(&list)); in.rest.len;) {
        buffer_add(policy, SPAN("\""));
        base64_encode(policy, cursor_prefixed(&in, 4));
        buffer_add(policy, in.rest.len ? SPAN("\", ") : SPAN("\""));
    }
    buffer_add(policy, SPAN("]}\n"));
}

/* `pem` starts with the authority. */
static void make_anchors(struct span pem, struct trust *trust)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    trust->anchors.failed = split_pem(pem, &list) == 0 || list.failed;
    for (struct cursor in = cursor_over(buffer_span(&list)); in.rest.len;) {
        CLEANUP(buffer_free) struct buffer anchor = {0};
        struct span der = cursor_prefixed(&in, 4);
        OWNED(X509_free)
        X509 *certificate =
            d2i_X509(NULL, &(const uint8_t *){(const uint8_t *)der.data}, (long)der.len);

        if (trust->authority.len == 0)
            buffer_add(&trust->authority, der);
        add_as_pem(der, &anchor);
        buffer_add_number(&trust->anchors, certificate ? X509_subject_name_hash(certificate) : 0,
                          4);
        buffer_add_prefixed(&trust->anchors, buffer_span(&anchor), 4);
        trust->anchors.failed |= anchor.failed;
    }
    ERR_clear_error();
}

struct result trust_make(const char *ca_file, int roots, const struct authority *authority,
                         struct trust *trust, struct error *err)
{
    CLEANUP(buffer_free) struct buffer extra = {0};

    fd_add_content(roots, &trust->bundle);
    authority_add_certificate(authority, &trust->bundle);
    make_java_store(buffer_span(&trust->bundle), &trust->java_store);
    authority_add_certificate(authority, &extra);
    TRY(add_company_roots(ca_file, &extra, err));
    make_chromium_policy(buffer_span(&extra), &trust->chromium_policy);
    make_anchors(buffer_span(&extra), trust);
    return trust->bundle.failed || trust->java_store.failed || trust->chromium_policy.failed ||
                   trust->anchors.failed || trust->authority.failed
               ? error_no_memory(err)
               : RESULT_OK;
}

void trust_free(struct trust *trust)
{
    buffer_free(&trust->bundle);
    buffer_free(&trust->java_store);
    buffer_free(&trust->chromium_policy);
    buffer_free(&trust->anchors);
    buffer_free(&trust->authority);
}

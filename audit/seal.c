#include "audit/seal.h"

#include <openssl/pem.h>
#include <openssl/rand.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/folders.h"

/* So that no other use of a fleet's key can yield a seal. */
#define CONTEXT SPAN("keyweir seal 1\n")
/* RFC 8410 has one encoding for each half. OpenSSL's decoders would add milliseconds to each start.
 */
#define PRIVATE_START SPAN("\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20")
#define PUBLIC_START SPAN("\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00")

enum {
    KEY_FILE_MAX = 65536
};

DEFINE_OWNED(BIO, BIO_free)
DEFINE_OWNED(EVP_MD_CTX, EVP_MD_CTX_free)
DEFINE_OWNED(EVP_PKEY, EVP_PKEY_free)

static void add_pem(struct buffer *out, const char *half, struct span start, const uint8_t *key)
{
    CLEANUP(buffer_free) struct buffer der = {0};

    buffer_add(&der, start);
    buffer_add(&der, span_bytes(key, SEAL_KEY_SIZE));
    buffer_printf(out, "-----BEGIN %s KEY-----\n", half);
    base64_encode(out, buffer_span(&der));
    buffer_printf(out, "\n-----END %s KEY-----\n", half);
    out->failed |= der.failed;
}

void seal_key_add_public(const struct seal_key *key, struct buffer *pem)
{
    add_pem(pem, "PUBLIC", PUBLIC_START, key->public);
}

static bool decode(struct span der, struct seal_key *key)
{
    const uint8_t *last = (const uint8_t *)span_after(der, der.len - SEAL_KEY_SIZE).data;

    if (der.len == PUBLIC_START.len + SEAL_KEY_SIZE && span_starts_with(der, PUBLIC_START))
        return memcpy(key->public, last, SEAL_KEY_SIZE);
    return der.len == PRIVATE_START.len + SEAL_KEY_SIZE && span_starts_with(der, PRIVATE_START) &&
           (key->private =
                EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, last, SEAL_KEY_SIZE)) &&
           EVP_PKEY_get_raw_public_key(key->private, key->public, &(size_t){SEAL_KEY_SIZE});
}

struct result seal_key_read(const char *path, struct seal_key *key, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    char *name = NULL;
    char *header = NULL;
    uint8_t *der = NULL;
    long len = 0;

    if (result_failed(file_read(path, KEY_FILE_MAX, &text, err)))
        return error_usage(err, "the key for seals: %s", err->text);

    OWNED(BIO_free) BIO *pem = BIO_new_mem_buf(buffer_text(&text), (int)text.len);
    bool is_key = pem && PEM_read_bio(pem, &name, &header, &der, &len) &&
                  decode(span_bytes(der, (size_t)len), key);

    OPENSSL_free(name);
    OPENSSL_free(header);
    OPENSSL_clear_free(der, (size_t)len);
    return is_key ? RESULT_OK
                  : error_usage(
                        err,
                        "%s is no Ed25519 key in PEM; 'keyweir audit key' prints a public one, and "
                        "'openssl genpkey -algorithm ed25519' makes a private one",
                        path);
}

static struct result make_key(const char *path, struct error *err)
{
    CLEANUP(buffer_free) struct buffer pem = {0};
    uint8_t seed[SEAL_KEY_SIZE];

    pem.failed = RAND_priv_bytes(seed, sizeof seed) != 1;
    add_pem(&pem, "PRIVATE", PRIVATE_START, seed);
    explicit_bzero(seed, sizeof seed);
    return pem.failed ? error_no_memory(err) : file_create_once(path, buffer_span(&pem), 0600, err);
}

struct result seal_key_of_host(const char *configured, enum seal_key_need need,
                               struct seal_key *key, struct error *err)
{
    const char *shared = getenv(HOST_STATE_VARIABLE);
    struct path folder;
    struct path path;

    if (configured)
        return seal_key_read(configured, key, err);
    TRY(shared ? path_format(&folder, err, "%s/" KEYS_FOLDER, shared)
               : folder_path(FOLDER_STATE, KEYS_FOLDER, &folder, err));
    TRY(path_format(&path, err, "%s/seal.key", folder.text));
    if (access(path.text, F_OK) < 0 && need == SEAL_KEY_MUST_EXIST)
        return error_usage(err, "unknown key: this host has sealed no log; name the public key of "
                                "the one that did, with --key");
    if (access(path.text, F_OK) < 0) {
        TRY(folder_make(folder.text, 0700, err));
        TRY(make_key(path.text, err));
    }
    return seal_key_read(path.text, key, err);
}

void seal_key_free(struct seal_key *key)
{
    EVP_PKEY_free(MOVE(key->private));
}

static const uint8_t *join(struct buffer *message, struct span before, struct span after)
{
    buffer_add(message, CONTEXT);
    buffer_add(message, before);
    buffer_add(message, after);
    return message->failed ? NULL : (const uint8_t *)message->data;
}

bool seal_sign(const struct seal_key *key, struct span before, struct span after,
               uint8_t signature[SEAL_SIGNATURE_SIZE])
{
    OWNED(EVP_MD_CTX_free) EVP_MD_CTX *signer = EVP_MD_CTX_new();
    CLEANUP(buffer_free) struct buffer message = {0};
    const uint8_t *bytes = join(&message, before, after);

    return bytes && signer && EVP_DigestSignInit(signer, NULL, NULL, NULL, key->private) == 1 &&
           EVP_DigestSign(signer, signature, &(size_t){SEAL_SIGNATURE_SIZE}, bytes, message.len) ==
               1;
}

bool seal_is_signed(const struct seal_key *key, struct span before, struct span after,
                    const uint8_t signature[SEAL_SIGNATURE_SIZE])
{
    OWNED(EVP_PKEY_free)
    EVP_PKEY *public =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key->public, SEAL_KEY_SIZE);
    OWNED(EVP_MD_CTX_free) EVP_MD_CTX *checker = EVP_MD_CTX_new();
    CLEANUP(buffer_free) struct buffer message = {0};
    const uint8_t *bytes = join(&message, before, after);

    return bytes && public && checker &&
           EVP_DigestVerifyInit(checker, NULL, NULL, NULL, public) == 1 &&
           EVP_DigestVerify(checker, signature, SEAL_SIGNATURE_SIZE, bytes, message.len) == 1;
}

/* A GitHub App's installation tokens, narrowed to repositories and permissions. */
#include <openssl/pem.h>
#include <time.h>

#include "base/base64.h"
#include "vault/sources/token.h"

enum {
    /* GitHub refuses a JWT from the future, or one that lives for more than ten minutes. */
    JWT_BACKDATED_S = 60,
    JWT_LIFETIME_S = 8 * 60,
    SIGNATURE_SIZE_MAX = 1024,
};

DEFINE_OWNED(BIO, BIO_free)
DEFINE_OWNED(EVP_PKEY, EVP_PKEY_free)
DEFINE_OWNED(EVP_MD_CTX, EVP_MD_CTX_free)

static void add_base64url(struct buffer *out, struct span bytes)
{
    size_t start = out->len;

    base64_encode(out, bytes);
    while (out->len > start && out->data[out->len - 1] == '=')
        out->len--;
    for (size_t i = start; i < out->len; i++)
        out->data[i] = out->data[i] == '+' ? '-' : out->data[i] == '/' ? '_' : out->data[i];
}

static struct result make_jwt(const struct token_issuer *issuer, struct buffer *jwt,
                              struct error *err)
{
    struct span pem = secret_bytes(issuer->credential);
    OWNED(BIO_free) BIO *in = BIO_new_mem_buf(pem.data, (int)pem.len);
    OWNED(EVP_PKEY_free) EVP_PKEY *key = in ? PEM_read_bio_PrivateKey(in, NULL, NULL, "") : NULL;
    OWNED(EVP_MD_CTX_free) EVP_MD_CTX *signer = EVP_MD_CTX_new();
    json_int_t now = time(NULL);
    json_auto_t *claims = json_pack("{s:I, s:I, s:s}", "iat", now - JWT_BACKDATED_S, "exp",
                                    now + JWT_LIFETIME_S, "iss", issuer->entry->client_id);
    AUTO_FREE char *text = json_dumps(claims, JSON_COMPACT);
    uint8_t signature[SIGNATURE_SIZE_MAX];
    size_t len = sizeof signature;

    if (!key || !EVP_PKEY_is_a(key, "RSA"))
        return error_set(err,
                         "%s holds no RSA key in PEM; use the file that GitHub gave for the App",
                         issuer->entry->credential.location);
    add_base64url(jwt, SPAN("{\"alg\":\"RS256\",\"typ\":\"JWT\"}"));
    buffer_add(jwt, SPAN("."));
    add_base64url(jwt, span_of(text));
    if (!text || !signer || jwt->failed ||
        EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, key) != 1 ||
        EVP_DigestSign(signer, signature, &len, (const uint8_t *)jwt->data, jwt->len) != 1)
        return error_set(err, "cannot sign with the App's key");
    buffer_add(jwt, SPAN("."));
    add_base64url(jwt, span_bytes(signature, len));
    return RESULT_OK;
}

struct result github_app_ask(const struct token_issuer *issuer, struct token_request *request,
                             struct error *err)
{
    CLEANUP(buffer_free) struct buffer jwt = {0};
    json_auto_t *repositories = json_array();
    json_auto_t *permissions = json_object();
    int failed = 0;

    TRY(make_jwt(issuer, &jwt, err));
    buffer_printf(&request->headers,
                  "Authorization: Bearer %s\nAccept: application/vnd.github+json\n"
                  "Content-Type: application/json\n",
                  buffer_text(&jwt));
    /* GitHub wants repositories without their owner, which the installation already implies. */
    TEXTS_FOREACH (name, issuer->entry->repositories)
        failed |= json_array_append_new(
            repositories, json_string(strchr(name, '/') ? strchr(name, '/') + 1 : name));
    TEXTS_FOREACH (pair, issuer->entry->parameters)
        failed |= json_object_setn_new(permissions, pair, strcspn(pair, "="),
                                       json_string(strchr(pair, '=') + 1));

    json_auto_t *body =
        json_pack("{s:O, s:O}", "repositories", repositories, "permissions", permissions);
    AUTO_FREE char *text = json_dumps(body, JSON_COMPACT);

    buffer_add(&request->body, span_of(text));
    return text && !failed ? RESULT_OK : error_no_memory(err);
}

void github_app_read_reply(const json_t *reply, struct token *token)
{
    const char *expiry = json_string_value(json_object_get(reply, "expires_at"));
    struct tm calendar = {0};

    take_json_secret(reply, "token", &token->value);
    if (expiry && strptime(expiry, "%Y-%m-%dT%H:%M:%SZ", &calendar)) {
        time_t left = timegm(&calendar) - time(NULL);

        token->lifetime_s = left > 1 ? (uint64_t)left : 1;
    }
}

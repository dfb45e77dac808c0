#include "vault/issued.h"

#include <openssl/sha.h>

#include "base/buffer.h"

enum {
    GENERATION_SIZE = 50000, /* a listing of a folder has up to 1,000 links */
};

static bool digest_of(struct span scope, struct span value, uint8_t digest[SHA256_DIGEST_LENGTH])
{
    CLEANUP(buffer_free) struct buffer text = {0};

    buffer_add_prefixed(&text, scope, 2);
    buffer_add(&text, value);
    return !text.failed && SHA256((const uint8_t *)text.data, text.len, digest);
}

struct result issued_add(struct issued *issued, struct span scope, struct span value)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    if (!digest_of(scope, value, digest))
        return RESULT_FAILED;
    if (issued->newer.count == GENERATION_SIZE) {
        table_forget(&issued->older);
        issued->older = issued->newer;
        issued->newer = (struct table){0};
    }
    return table_put(&issued->newer, span_bytes(digest, sizeof digest), issued);
}

bool issued_has(const struct issued *issued, struct span scope, struct span value)
{
    uint8_t digest[SHA256_DIGEST_LENGTH] = {0};
    struct span key = span_bytes(digest, sizeof digest);

    return issued->newer.count && digest_of(scope, value, digest) &&
           (table_get(&issued->newer, key) || table_get(&issued->older, key));
}

void issued_free(struct issued *issued)
{
    table_forget(&issued->newer);
    table_forget(&issued->older);
}

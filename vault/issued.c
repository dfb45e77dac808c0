/* A bounded set of digests, in two generations. */
#include "vault/issued.h"

#include "base/buffer.h"
#include "base/sha256.h"

enum {
    GENERATION_SIZE = 50000, /* a listing of a folder has up to 1,000 links */
    SCOPE_LENGTH_WIDTH = 2,
};

static bool digest_of(struct span scope, struct span value, struct sha256 *digest)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    buffer_add_prefixed(&text, scope, SCOPE_LENGTH_WIDTH);
    buffer_add(&text, value);
    *digest = sha256_of(buffer_span(&text));
    return !text.failed;
}

struct result issued_add(struct issued *issued, struct span scope, struct span value)
{
    struct sha256 digest;

    if (!digest_of(scope, value, &digest))
        return RESULT_FAILED;
    if (issued->newer.count == GENERATION_SIZE) {
        table_forget(&issued->older);
        issued->older = issued->newer;
        issued->newer = (struct table){0};
    }
    return table_put(&issued->newer, sha256_span(&digest), issued);
}

bool issued_has(const struct issued *issued, struct span scope, struct span value)
{
    struct sha256 digest = {0};
    struct span key = sha256_span(&digest);

    return issued->newer.count && digest_of(scope, value, &digest) &&
           (table_get(&issued->newer, key) || table_get(&issued->older, key));
}

void issued_free(struct issued *issued)
{
    table_forget(&issued->newer);
    table_forget(&issued->older);
}

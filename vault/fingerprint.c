/* A Rabin-Karp search, whose few matches are checked by SHA-256. */
#include "vault/fingerprint.h"

#include <stdlib.h>

enum {
    HINT_SHIFT = 64 - 20
};

static uint64_t roll_in(uint64_t hash, char byte, uint64_t multiplier)
{
    return (hash + (uint8_t)byte) * multiplier;
}

struct fingerprint fingerprint_of(struct span value)
{
    struct fingerprint print = {.len = value.len, .digest = sha256_of(value)};

    arc4random_buf(&print.multiplier, sizeof print.multiplier);
    print.multiplier |= 1;
    for (size_t i = 0; i < value.len; i++)
        print.hint = roll_in(print.hint, value.data[i], print.multiplier);
    print.hint >>= HINT_SHIFT;
    return print;
}

struct fingerprint lease_fingerprint(const struct lease *lease)
{
    return fingerprint_of(lease_value(lease));
}

static bool has_digest(struct span bytes, const struct sha256 *digest)
{
    struct sha256 own = sha256_of(bytes);

    return span_equal(sha256_span(&own), sha256_span(digest));
}

void fingerprint_replace(struct buffer *out, struct span text, const struct fingerprint *print,
                         struct span replacement)
{
    uint64_t oldest_weight = 1;
    uint64_t hash = 0;
    size_t copied = 0;

    for (size_t i = 0; i < print->len; i++)
        oldest_weight *= print->multiplier;
    for (size_t end = 1; print->len && end <= text.len; end++) {
        if (end > print->len)
            hash -= (uint8_t)text.data[end - print->len - 1] * oldest_weight;
        hash = roll_in(hash, text.data[end - 1], print->multiplier);
        if (end >= copied + print->len && hash >> HINT_SHIFT == print->hint &&
            has_digest(span_bytes(text.data + end - print->len, print->len), &print->digest)) {
            buffer_add(out, span_bytes(text.data + copied, end - print->len - copied));
            buffer_add(out, replacement);
            copied = end;
        }
    }
    buffer_add(out, span_after(text, copied));
}

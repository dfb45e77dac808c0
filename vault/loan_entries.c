/* Reads a lease's list of loans. */
#include "base/sha256.h"
#include "base/text.h"
#include "vault/lease_private.h"

struct loan_entry loan_next(struct span *rest)
{
    struct span entry = span_split(rest, '\0');
    struct span text = span_after(entry, 1);
    struct span placeholder = span_split(&text, ' ');

    return (struct loan_entry){
        .mark = (char *)entry.data, .placeholder = placeholder, .value_hash = text};
}

/* A loan names its value by a hash, because the value's age may differ between the supervisor and
 * the gate. */
void loan_add_hash(struct buffer *out, struct span value)
{
    struct sha256 digest = sha256_of(value);

    text_as_hex(out, sha256_span(&digest));
}

bool lease_lends_value(const struct lease *lease, struct span value)
{
    CLEANUP(buffer_free) struct buffer hash = {0};

    loan_add_hash(&hash, value);
    for (struct span rest = buffer_span(&lease->loans); rest.len;) {
        struct loan_entry loan = loan_next(&rest);

        if (*loan.mark == LOAN_RUNNING && span_equal(loan.value_hash, buffer_span(&hash)))
            return true;
    }
    return false;
}

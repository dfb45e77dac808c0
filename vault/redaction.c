/* Masks the values of two lists of leases in one text. */
#include "vault/redaction.h"

#include "vault/exposure.h"

struct span redaction_mask(const struct leases *declared, const struct leases *undeclared,
                           struct span text, struct buffer *scratch)
{
    struct span masked = exposure_mask(declared, text, scratch);

    if (!undeclared->first || scratch->failed)
        return masked;

    CLEANUP(buffer_free) struct buffer copy = {0};
    struct span other = exposure_mask(undeclared, text, &copy);

    if (other.data == text.data && !copy.failed)
        return masked;
    if (masked.data == text.data)
        buffer_add(scratch, text);
    if ((scratch->failed |= copy.failed))
        return SPAN("");
    /* Both searched the original, since one value's mask could break up another value. */
    for (size_t i = 0; i < other.len; i++)
        if (other.data[i] == '*')
            scratch->data[i] = '*';
    return buffer_span(scratch);
}

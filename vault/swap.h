/* Finds a placeholder in a credential, and puts the real value in its place. */
#pragma once

#include "vault/lease.h"

/* How the text around a placeholder is written. */
enum wrapping {
    WRAPPING_HEADER, /* as it is, or inside Basic credentials */
    WRAPPING_URL,    /* percent-encoded, as a value in a query or form */
    WRAPPING_PATH,   /* percent-encoded only where it must be */
    WRAPPING_JSON,   /* inside a string */
    WRAPPING_NONE,
};

/* Adds the credential's text without its wrapping. Placeholders are looked for in the result. */
void credential_unwrap(struct span text, enum wrapping wrapping, struct buffer *out);

/* Adds `text` with one of the lease's placeholders swapped. */
void credential_swap(struct lease *lease, struct span placeholder, struct span text,
                     enum wrapping wrapping, struct buffer *out);

/* Adds `pattern` with the real value for its "{}". */
void credential_fill(const struct lease *lease, const char *pattern, struct buffer *out);

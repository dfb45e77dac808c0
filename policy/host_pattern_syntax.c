/* Reads a host pattern as a user wrote it. */
#include "policy/host_pattern.h"

/* The name is made canonical with a letter in place of each `*`, and the stars are then put back.
 */
struct result host_pattern_canonical(struct span text, char pattern[NAME_SIZE])
{
    char lettered[4 * NAME_SIZE];

    if (!span_to_string(text, lettered, sizeof lettered))
        return RESULT_FAILED;
    for (char *star; (star = strchr(lettered, '*'));)
        *star = 'x';
    TRY(name_canonical(span_of(lettered), pattern));
    for (struct span canonical = span_of(pattern); text.len;) {
        const char *as_lettered = lettered + strlen(lettered) - text.len;
        struct span written = span_split(&text, '.');
        struct span label = span_split(&canonical, '.');

        if (!span_find(written, SPAN("*")))
            continue;
        if (!span_equal_nocase(label, span_bytes(as_lettered, written.len)))
            return RESULT_FAILED;
        for (size_t i = 0; i < label.len; i++)
            pattern[label.data - pattern + (ptrdiff_t)i] = ascii_lower(written.data[i]);
    }
    return RESULT_OK;
}

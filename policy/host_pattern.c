/* Matches and compares host patterns, label by label from the right. */
#include "policy/host_pattern.h"

#include "policy/path.h"

static struct span take_last_label(struct span *rest)
{
    const char *dot = memrchr(rest->data, '.', rest->len);
    size_t start = dot ? (size_t)(dot - rest->data) + 1 : 0;
    struct span label = span_after(*rest, start);

    rest->len = start ? start - 1 : 0;
    return label;
}

/* All that is left of a pattern is its leading wildcard. */
static bool is_any_depth(struct span rest)
{
    return span_is(rest, "*");
}

bool host_pattern_covers(const char *outer, const char *inner)
{
    struct span outer_rest = span_of(outer);
    struct span inner_rest = span_of(inner);

    while (outer_rest.len && inner_rest.len) {
        if (is_any_depth(outer_rest) || is_any_depth(inner_rest))
            return is_any_depth(outer_rest);
        /* An inner `*` is matched as a character, which only an outer `*` can do. */
        if (!pattern_matches(take_last_label(&outer_rest), take_last_label(&inner_rest)))
            return false;
    }
    return outer_rest.len == inner_rest.len;
}

bool host_patterns_overlap(const char *a, const char *b)
{
    struct span a_rest = span_of(a);
    struct span b_rest = span_of(b);

    while (a_rest.len && b_rest.len) {
        if (is_any_depth(a_rest) || is_any_depth(b_rest))
            return true;
        if (!patterns_overlap(take_last_label(&a_rest), take_last_label(&b_rest)))
            return false;
    }
    return a_rest.len == b_rest.len;
}

const char *host_pattern_domain(const char *pattern)
{
    const char *star = strrchr(pattern, '*');
    const char *dot = star ? strchrnul(star, '.') : NULL;

    return dot ? dot + (*dot == '.') : pattern;
}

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

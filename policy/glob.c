/* Matches and compares patterns in which `*` stands for any text. */
#include "policy/glob.h"

bool pattern_matches(struct span pattern, struct span text)
{
    bool more = span_find(pattern, SPAN("*"));
    struct span piece = span_split(&pattern, '*');

    if (!more)
        return span_equal(piece, text);
    if (!span_starts_with(text, piece))
        return false;
    text = span_after(text, piece.len);
    while (span_find(pattern, SPAN("*"))) {
        piece = span_split(&pattern, '*');

        const char *found = piece.len ? span_find(text, piece) : text.data;

        if (!found)
            return false;
        text = span_after(text, (size_t)(found - text.data) + piece.len);
    }
    return span_ends_with(text, pattern);
}

static struct span before_stars(struct span pattern)
{
    return span_split(&pattern, '*');
}

static struct span after_stars(struct span pattern)
{
    while (span_find(pattern, SPAN("*")))
        span_split(&pattern, '*');
    return pattern;
}

/* Two patterns with stars can match the same text unless their fixed starts or ends differ. */
bool patterns_overlap(struct span a, struct span b)
{
    if (!span_find(a, SPAN("*")) || !span_find(b, SPAN("*")))
        return pattern_matches(a, b) || pattern_matches(b, a);
    return (span_starts_with(a, before_stars(b)) || span_starts_with(b, before_stars(a))) &&
           (span_ends_with(a, after_stars(b)) || span_ends_with(b, after_stars(a)));
}
